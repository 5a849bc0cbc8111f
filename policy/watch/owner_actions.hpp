// What a job's owner has done to it, which wins over any retry.
#pragma once

#include "policy/watch/job_matching.hpp"

namespace sfit {

/// A watch, and the id of its array or of one that has taken over some of its tasks.
using WatchedArray = std::pair<Watch*, std::string>;

/// The arrays that their owner has cancelled as a whole. `stopped` includes the tasks that are COMPLETING.
std::vector<WatchedArray> cancelled_arrays(const std::vector<StoppedTask>& stopped, const Queue& queue);

/// Whether the array has just stopped as a whole, in a way that the queue does not show yet.
bool may_be_cancelled(const Watch& watch, const Queue& queue, Instant now);

/// Whether the failed job of a task that was to get a new one has had another attempt since.
bool was_requeued(const Task& task, const QueuedJob* job);

/// Whether its owner has told the requeued job to start later than Slurm would have.
bool has_begin_time(const QueuedJob& job, const Site& site);

/// Whether the pending job has more than sfit gave it, or less, where no filter could have done that.
bool was_raised_by_owner(const Site& site, const SubmissionRecord& record, const Task& task, const QueuedJob& job);
bool was_lowered_by_owner(const Site& site, const SubmissionRecord& record, const Task& task, const QueuedJob& job,
                          Resource resource);

/// The end of the attempt as the wrapper's clock would have given it.
Instant by_wrappers_clock(const SubmissionRecord& record, const Task& task, const JobRecord& attempt);

/// Tells which submissions are the work of a failed job over again.
class Resubmissions {
public:
    /// How far before a job's own submission those of its like are of interest.
    static constexpr Seconds batch_span{5};

    void add(const SubmissionRecord& record);
    /// The id of a job that was submitted after the task first failed, and does its work.
    std::optional<std::string> of(const Watch& watch, const Task& task) const;
    /// Whether other texts were submitted by the same command before it failed. An edit is then another job.
    bool is_template(const SubmissionRecord& record, Instant failed) const;

private:
    struct Entry {
        std::string job_id;
        std::uint64_t invocation;
        std::vector<int> tasks;
    };
    using Index = std::multimap<std::pair<std::uint64_t, Instant>, size_t>;
    std::optional<std::string> first_after(const Index& index, std::uint64_t key, const Watch& watch,
                                           const Task& task) const;

    std::vector<Entry> entries_;
    Index by_invocation_;
    Index by_command_;
};

} // namespace sfit
