#include "agent/retry/job_updates.hpp"

namespace sfit {

Resources limits_of(const SubmissionRecord& record, const QueuedJob& job) {
    const bool per_cpu = record.memory_form == MemoryForm::per_cpu;
    const auto total_is_for = [&](int units) { return job.total_memory == job.memory * units; };
    // squeue does not name the form, which a filter may have changed; the total tells. A requeued job keeps the
    // total of its last attempt, though, so one that fits neither form has been updated since.
    const bool updated = job.pending() && job.restarts > 0 && !total_is_for(per_cpu ? job.nodes : job.cpus);
    const bool same_form = !job.total_memory || (record.memory_form != MemoryForm::per_gpu &&
                                                 (updated || total_is_for(per_cpu ? job.cpus : job.nodes)));
    // Slurm may count more CPUs or nodes than the wrapper could, so in the same form it is the size that compares.
    return {job.time_limit, same_form ? job.memory * record.placement.units(record.memory_form) : job.total_memory};
}

Demand demand_of(const SubmissionRecord& record, const QueuedJob& job) {
    Demand demand = record.demand(limits_of(record, job));
    demand.placement.partitions = job.partition;
    if (!job.qos.empty()) demand.placement.qos = job.qos;
    if (!job.account.empty()) demand.placement.account = job.account;
    return demand;
}

JobUpdate update_to(const SubmissionRecord& record, const Resources& limits, PerResource<bool> chosen,
                    const QueuedJob& job) {
    JobUpdate update;
    if (chosen.time) update.time = limits.time;
    if (chosen.memory) update.memory = record.memory_option(limits);
    if (chosen.memory && limits.memory < job.total_memory && job.cpus > record.placement.cpus &&
        !record.placement.exclusive)
        update.cpus = record.placement;
    return update;
}

JobUpdate shortfall(const SubmissionRecord& record, const Resources& limits, const QueuedJob& job) {
    const Resources own = limits_of(record, job);
    PerResource<bool> lacking;
    for (const Resource resource : all_resources)
        lacking[resource] = !record.fixed[resource] && own[resource] > 0 && own[resource] < limits[resource] - 1e-3;
    lacking.memory = lacking.memory && record.memory_form != MemoryForm::per_gpu;
    return update_to(record, limits, lacking, job);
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
