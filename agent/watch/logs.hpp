// A log tells of an attempt, and may be moved, only as far as it is that attempt's own.
#pragma once

#include "agent/slurm/cluster.hpp"
#include "agent/slurm/job_files.hpp"
#include "agent/watch/watched_jobs.hpp"
#include "policy/ending/job_logs.hpp"
#include "wrapper/plan/log_paths.hpp"

namespace sfit {

struct AttemptLogs : KeptLogs {
    std::optional<Words> texts; ///< what this attempt wrote to each path, if that can be told of Slurm's own lines
    Words named;                ///< the paths, with those too that are no regular file
    std::string last_written;   ///< the last of the paths that has any of that
    std::string doubtful;       ///< what was written in its time, to a file that another job may have used too
    bool is_foreign = false;    ///< some of it may be another job's, and is left out
    std::string directory;      ///< in which it ran
};

class LogFinder {
public:
    /// Asks Slurm where the jobs in the queue write, if `ask` says so.
    LogFinder(WatchedJobs& jobs, Cluster& cluster, const Site& site, bool ask);

    /// For a task whose `attempt` is known.
    AttemptLogs logs_of(const StoppedTask& stopped);
    /// Whether a job other than this one writes to the file, or has since then.
    bool has_other_writer(const std::string& path, const QueuedJob& job, Instant since) const;

    /// Empty unless Slurm was asked.
    const std::map<std::string, JobDetails>& details() const { return details_; }

private:
    struct Sharing {
        bool so_far = false; ///< another job may have written there since this attempt began
        bool in_future = false;
        bool unseen = false; ///< the queue no longer shows who else wrote there
    };
    Sharing sharing_of(const StoppedTask& stopped, const std::string& pattern, const std::string& path) const;
    std::optional<std::string> on_host(const std::string& marked, const JobRecord& attempt, bool names_job);

    const Site& site_;
    std::map<std::string, JobDetails> details_;
    std::multimap<std::string, const QueuedJob*> writers_; ///< by path
    std::multimap<std::string, const Task*> watched_;      ///< likewise, those whose retries may yet write there
    std::set<std::string> appended_;                       ///< the logs to which a watched job appends
    std::map<std::string, Words> listings_;
};

/// Of a job that has started, by the queue alone.
Words logs_in_queue(const QueuedJob& job, const JobDetails& details);

/// A requeued job empties its log as it starts. So a waiting retry whose log another job has come to use is given a
/// file of its own.
void give_retries_own_logs(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// A new job appends to its logs, and an earlier holder of its id may have left some by the same names. Has the task
/// remember where they end, while the job with this id is still held.
void skip_earlier_logs(TaskRef ref, const std::string& slurm_id);

/// Sets the failed attempt's logs aside, unless another job has written to them since. If that fails, ends the task
/// and returns false.
bool keep_logs(WatchedJobs& jobs, TaskRef ref);

} // namespace sfit
