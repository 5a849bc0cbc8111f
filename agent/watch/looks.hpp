#pragma once

#include "agent/slurm/cluster.hpp"
#include "common/config/paths.hpp"
#include "common/os/deadline.hpp"
#include "policy/watch/submission_record.hpp"

namespace sfit {

struct RunningJob {
    const QueuedJob* queued;
    Words logs;
    Seconds patience;        ///< as patience_for() gives it
    bool shares_log = false; ///< so what that says may be another job's
};

/// Those that the agent reads, since it would cost Slurm another call to tell where they are now.
Words logs_as_submitted(const QueuedJob& job, const SubmissionRecord& record);

/// Notes which of the jobs write to one file.
void find_shared_logs(std::vector<RunningJob>& jobs);

/// Whether the agent ends a watched job that has hung in this way for its stall= time, if it has one. That a busy job
/// has hung rests on what its log says, so that must be its own.
bool may_be_ended(Hang hang, const SubmissionRecord& record);

/// The last look at each running job. It is a cache: the agent keeps one, and the commands another.
class Looks {
public:
    /// Takes in the others that are `also` named, for the jobs that they have looked at more often.
    Looks(const StatePaths& paths, const std::string& name, const std::string& also = "");

    /// A blank one if there has been none.
    Look& of(const std::string& raw_id, Instant started);
    Look& of(const QueuedJob& job) { return of(job.raw_id, job.started); }

    /// Reads the logs of as many as there is time for, those that have waited longest first.
    void read_logs_of(std::vector<RunningJob> jobs, const LogReader& reader, Instant now, Milliseconds time);
    /// Asks sstat about the `most` that have waited longest, in one call, and drops the others from `jobs`. Returns
    /// whether it said anything.
    bool sample(std::vector<RunningJob>& jobs, Cluster& cluster, size_t most);

    /// Keeps those of the jobs in the queue. It never fails.
    void save(const Queue& queue) const;

private:
    std::string path_;
    std::map<std::string, Look> looks_;
};

} // namespace sfit
