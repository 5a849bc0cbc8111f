#pragma once

#include "agent/round.hpp"

namespace sfit {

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
