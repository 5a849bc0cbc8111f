#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// The job's limits in the wrapper's terms, whatever form Slurm or a filter has given its memory.
Resources limits_of(const SubmissionRecord& record, const QueuedJob& job);

/// The job where Slurm has put it, with the limits that it has.
Demand demand_of(const SubmissionRecord& record, const QueuedJob& job);

/// Sets the chosen limits, and takes back any CPUs that Slurm added for more memory than that.
JobUpdate update_to(const SubmissionRecord& record, const Resources& limits, PerResource<bool> chosen,
                    const QueuedJob& job);

/// What is still to be raised. Limits that the user has raised further stay.
JobUpdate shortfall(const SubmissionRecord& record, const Resources& limits, const QueuedJob& job);

/// Tasks that need the same change get it in one call. Slurm refuses that call if it refuses any
/// part, having done the rest, so only the queue tells what came of it.
class UpdateBatches {
public:
    void add(TaskRef ref, const JobUpdate& update);
    bool empty() const { return batches_.empty(); }
    void send(Round& round, const std::function<void(TaskRef, const Reply&)>& on_answer) const;

private:
    std::map<Words, std::pair<JobUpdate, TaskRefs>> batches_;
};

} // namespace sfit
