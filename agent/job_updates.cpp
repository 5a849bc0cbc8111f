#include "agent/job_updates.hpp"

namespace sfit {

JobUpdate shortfall(const SubmissionRecord& record, const Resources& limits, const QueuedJob& job) {
    JobUpdate update;
    const MemoryLimit memory = memory_option(record, limits);
    if (!record.fixed.memory && memory.form != MemoryForm::per_gpu && job.memory && job.memory < memory.size)
        update.memory = memory;
    if (!record.fixed.time && job.time_limit > Seconds(0) && job.time_limit < limits.time) update.time = limits.time;
    return update;
}

void UpdateBatches::add(TaskRef ref, const JobUpdate& update) {
    auto& batch = batches_[update.arguments()];
    batch.first = update;
    batch.second.push_back(ref);
}

void UpdateBatches::send(Round& round, const std::function<void(TaskRef, const Reply&)>& on_answer) const {
    for (const auto& entry : batches_) {
        const TaskRefs& refs = entry.second.second;
        round.store.require_lease();
        const Reply reply = round.cluster.update(slurm_ids(refs), entry.second.first);
        if (reply.kind == Reply::unknown) throw NoAnswer("scontrol update failed: {}", reply.text);
        round.store.transact([&] {
            for (const TaskRef ref : refs) on_answer(ref, reply);
        });
    }
}

} // namespace sfit
