#pragma once

// The files through which the wrapper and the agent talk. Each is written whole by rename, and
// none needs a lock.

#include "common/config/paths.hpp"
#include "common/state/records.hpp"
#include "policy/slurm/queue.hpp"
#include "policy/watch/submission_record.hpp"
#include <functional>

namespace sfit {

/// Returns the file's path.
std::string spool_record(const StatePaths& paths, const SubmissionRecord& record);
SubmissionRecord read_spooled(const std::string& path);

/// Counts the cuts in flight: one empty file for each submission whose cut no run has confirmed yet.
void note_cut(const StatePaths& paths, const SubmissionRecord& record);
void clear_cut(const StatePaths& paths, const SubmissionRecord& record);
int cuts_in_flight(const StatePaths& paths, std::uint32_t family);

/// The GPU on which a job has completed after it outgrew its own, for the jobs with the same SubmissionRecord::gpu_key.
void publish_gpu_move(const StatePaths& paths, std::uint64_t key, const GpuMove& move);
GpuMove read_gpu_move(const StatePaths& paths, std::uint64_t key);

/// What the wrapper must know about a watched job when a child names it in --dependency.
struct Followed {
    bool retried = false;
    /// If retried, the ids of the attempts that have yet to succeed.
    Words unfinished;
    Instant known_until; ///< the latest submit time, by Slurm's clock, that the list takes account of

    bool operator==(const Followed&) const = default;
};
void publish_followed(const StatePaths& paths, const std::string& job_id, const Followed& followed);
std::optional<Followed> read_followed(const StatePaths& paths, std::string_view job_id);
void clear_followed(const StatePaths& paths, const std::string& job_id);

/// The mark in a job's comment by which the agent finds a job whose id it was never told.
std::string comment_mark(std::string_view token);
/// The token in a marked comment; empty if there is none.
std::string_view mark_in(std::string_view comment);
std::string marked_comment(const std::string& comment, std::string_view token);
/// The first job in the queue with the mark of this token; null if there is none.
const QueuedJob* marked_job(const Queue& queue, std::string_view token);

// The raises of time that are in flight: an empty file for each submission, whose name has its stake.

/// Gives the record this stake in place of its last, which may be none.
void hold_stake(const StatePaths& paths, SubmissionRecord& record, const Stake& stake);

/// Those of the user's other submissions, with the count of the record's own family.
Stake other_stakes(const StatePaths& paths, const SubmissionRecord& record);

/// `is_over` gets a submission's token, and the path of its file.
void release_stakes(const StatePaths& paths,
                    const std::function<bool(const std::string&, const std::string&)>& is_over);

// A submission's record waits in the spool until the history takes it, and then in `unended/` until a snapshot has
// the job's end. Its file's name says enough for the wrapper to ask accounting without opening it.

struct UnendedJob {
    std::string name; ///< of its record's file
    Instant submitted;
    std::string token;
    std::string job_id;
    int tasks = 1;
    std::uint64_t application = 0;
    std::uint64_t program = 0;
};

/// Names sort by time.
std::string record_name(const SubmissionRecord& record);

/// Nothing for the record of a submission that made no known job on this cluster.
std::optional<UnendedJob> unended_job_named(const std::string& name);

/// Oldest first.
std::vector<UnendedJob> unended_in(const std::string& folder);
/// Of both folders, newest first.
std::vector<UnendedJob> unended_jobs(const StatePaths& paths);

/// Takes a record out of the spool, once the history has it.
void retire_spooled(const StatePaths& paths, const std::string& name);

// The file from which the wrapper learns that a submission repeats a job which is being retried, or has its log.

struct RetryUnderWay {
    std::string job_id;
    WorkKey work;
    std::uint64_t log = 0; ///< the log_key() of a name that another job could have too
    bool started = false;
    std::vector<int> tasks; ///< ascending; -1 for a job that is no array
};

/// The same for two submissions that give their logs the same names.
std::uint64_t log_key(const SubmissionRecord& record);

/// Leaves the file alone if it says so already.
void write_retries(const StatePaths& paths, const std::vector<RetryUnderWay>& retries);

/// Those with the submission's command or its log. Each has only the tasks in common, which may be none.
std::vector<RetryUnderWay> retries_like(const StatePaths& paths, const SubmissionRecord& record);

} // namespace sfit
