#include "agent/status/views.hpp"

#include "agent/status/verdict.hpp"
#include "agent/words/endings.hpp"

namespace sfit {

Words evidence_of(const Diagnosis& diagnosis) {
    Words evidence = diagnosis.evidence;
    for (const std::string& line : diagnosis.log_is_foreign ? Words{} : diagnosis.log_lines)
        if (!contains(join(diagnosis.evidence, "\n"), line)) evidence.push_back(line);
    return evidence;
}

Json job_json(const RecentJob& job, const std::vector<RecentJob>& jobs) {
    const auto state_of = [](const RecentTask& task) {
        return task.task != nullptr ? task.task->state_name() : name_of(task.standing);
    };
    // An array's state is that of a task which is still under way, if there is one, and its cause that of the group
    // of tasks which most needs its owner's eye.
    const TaskGroup first = task_groups(job, jobs)[0];
    const RecentTask& task = *std::ranges::max_element(job.tasks, {}, [&](const RecentTask& each) {
        const int rank = each.is_live()                         ? 3
                         : each.standing == Standing::failed    ? 2
                         : each.standing == Standing::completed ? 0
                                                                : 1;
        return std::tuple(rank, each.needs_attention() && &each == first.tasks[0],
                          each.task != nullptr ? each.task->attempt : 1);
    });
    const Diagnosis& diagnosis = first.tasks[0]->diagnosis;
    const std::string next = first.command(job);
    std::map<std::string_view, int> tally;
    int retries = 0;
    for (const RecentTask& each : job.tasks) {
        ++tally[state_of(each)];
        if (const Task* own = each.task) retries += own->attempt - 1 - own->segments.count - own->segments.earlier;
    }
    const Resources limits = task.attempt != nullptr  ? task.attempt->limits
                             : task.queued != nullptr ? Resources{task.queued->time_limit, task.queued->total_memory}
                                                      : Resources{};
    const Task own = task.task != nullptr ? *task.task : Task{.slurm_id = job.id_of(task), .limits = limits};
    return {{"job_id", job.id},
            {"name", job.name},
            {"submitted", job.submitted.time_since_epoch().count()},
            {"watched", task.task != nullptr},
            {"state", state_of(task)},
            {"needs_attention", first.tasks[0]->needs_attention()},
            {"attempt", own.attempt},
            {"retries", retries},
            {"segments", own.segments.count},
            {"current_id", own.slurm_id},
            {"target", own.target.empty() ? Json() : Json(own.target)},
            {"requested", limits_json(job.record != nullptr ? job.record->job.request : limits)},
            {"limits", limits_json(own.limits)},
            {"outcome", own.ended() != nullptr ? Json(describe_end(own))
                        : task.diagnosis       ? Json(describe(task.diagnosis))
                                               : Json()},
            {"cause", first.tasks[0]->hang != Hang::none ? Json("hang") : cause_json(diagnosis)},
            {"evidence", evidence_of(diagnosis)},
            {"next", next.empty() ? Json() : Json(next)},
            {"progress", job.tasks.size() == 1 && task.look && task.look->count
                             ? progress_json(task.look->count->done, time_left(task))
                             : Json()},
            {"tasks", task.number < 0 ? Json() : Json(tally)}};
}

} // namespace sfit
