#include "policy/accounting.hpp"

#include <algorithm>

namespace sfit {
namespace {

Mebibytes peak_per_node(const Row& row) {
    const int tasks_per_node = (std::max(row.tasks, 1) - 1) / std::max(row.nodes, 1) + 1;
    const Mebibytes most = row.largest_task * tasks_per_node;
    return row.all_tasks ? std::clamp(row.all_tasks, row.largest_task, most) : most;
}

} // namespace

const StepRecord* JobRecord::batch_step() const {
    const auto found =
        std::find_if(steps.begin(), steps.end(), [](const StepRecord& step) { return step.name == "batch"; });
    return found == steps.end() ? nullptr : &*found;
}

bool is_final(std::string_view state) {
    constexpr std::array states{"COMPLETED", "FAILED",    "TIMEOUT",  "OUT_OF_MEMORY", "CANCELLED", "NODE_FAIL",
                                "PREEMPTED", "BOOT_FAIL", "DEADLINE", "REQUEUED",      "RESIZING"};
    return std::find(states.begin(), states.end(), state) != states.end();
}

bool may_have_restarted(std::string_view state) {
    return state == "REQUEUED" || state == "NODE_FAIL" || state == "PREEMPTED" || state == "RESIZING";
}

Mebibytes peak_memory(const JobRecord& record) {
    // The script runs beside its steps, and steps that overlap in time share the job's nodes.
    Mebibytes script;
    Mebibytes largest_step;
    std::vector<std::pair<Instant, double>> changes;
    for (const StepRecord& step : record.steps) {
        const Mebibytes peak = peak_per_node(step);
        if (step.name == "batch" || step.name == "extern" || step.name == "interactive") {
            script = script + peak;
            continue;
        }
        largest_step = std::max(largest_step, peak);
        const double per_job_node = peak.count * std::min(step.nodes, record.nodes) / record.nodes;
        changes.emplace_back(step.started, per_job_node);
        changes.emplace_back(step.ended, -per_job_node);
    }
    std::sort(changes.begin(), changes.end());
    double in_use = 0;
    for (const auto& change : changes) largest_step.count = std::max(largest_step.count, in_use += change.second);

    // Slurm leaves the job row's MaxRSS empty; logs that fill it in give the whole job's.
    const Mebibytes whole_job = !(script + largest_step) ? record.largest_task : (script + largest_step) * record.nodes;
    if (!record.allocated_memory || !record.limits.memory) return whole_job;
    return whole_job * (record.limits.memory / record.allocated_memory);
}

Seconds cpu_time_of(const JobRecord& record) {
    Seconds sampled{0};
    for (const StepRecord& step : record.steps) sampled += step.sampled_cpu_time.value_or(Seconds(0));
    return std::max(record.cpu_time, sampled);
}

Run run_of(const JobRecord& record, Ending ending, Seconds memory_sampling) {
    // Requeueing stretches the old job row's Elapsed, but not its steps'.
    const StepRecord* batch = record.batch_step();
    const Row& clock = record.state == "REQUEUED" && batch != nullptr ? static_cast<const Row&>(*batch) : record;
    int tasks = record.tasks;
    for (const StepRecord& step : record.steps) tasks = std::max(tasks, step.tasks);
    return {.id = record.id,
            .user = record.user,
            .job = {.identity = {.name = record.name},
                    .partition = record.partition,
                    .cpus = record.requested_cpus > 0 ? record.requested_cpus : record.cpus,
                    .request = record.limits,
                    .submitted = record.submitted},
            .granted = record.limits,
            .used = {clock.elapsed, peak_memory(record)},
            .memory_undersampled = clock.elapsed < 2 * memory_sampling,
            .cpu_time = cpu_time_of(record),
            .started = record.started,
            .ended = record.started + clock.elapsed,
            .ending = ending,
            .nodes = record.nodes,
            .tasks = tasks};
}

} // namespace sfit
