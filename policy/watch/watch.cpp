#include "policy/watch/watch.hpp"

#include "policy/slurm/task_set.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace sfit {

bool Task::enter(TaskPhase next) {
    if ((is_in<Watching>(next) && !is<Requeueing, Replacing, Resubmitting, Releasing, Away>()) ||
        (is_in<Requeueing, Away>(next) && !is<Watching, Away, Failed>()) ||
        (is_in<Replacing>(next) && !is<Watching, Requeueing, Releasing>()) ||
        (is_in<Resubmitting>(next) && !is<Watching, Requeueing, Replacing, Away, Failed>()) ||
        (is_in<Releasing>(next) && !is<Resubmitting>() && !is_stopped))
        return false;
    phase = std::move(next);
    awaits_array = is_stopped = false;
    // A plain `exit 1` at the first attempt is neither a rescue nor a surrender.
    if (attempt > 1 && is<Completed, Failed>()) ended()->notice_due = true;
    return true;
}

void Task::reopen() {
    phase = Watching{};
    uncounted = attempt - 1;
    retry_core_hours = 0;
    stalls = 0;
    segments = {.earlier = segments.earlier + segments.count, .progress_seen = segments.progress_seen};
    no_retry = {};
    blame.kind = Diagnosis::not_known;
    target.clear();
}

Ended* Task::ended() {
    const auto base = []<typename Phase>(Phase& own) -> Ended* {
        if constexpr (std::is_base_of_v<Ended, Phase>) return &own;
        return nullptr;
    };
    return std::visit(base, phase);
}

std::string_view Task::state_name() const {
    return std::array{"watching", "retrying",  "retrying",  "retrying", "completed",
                      "failed",   "cancelled", "forgotten", "away",     "retrying"}
        .at(phase.index());
}

std::string Watch::id_of(const Task& task) const { return id_with_task(record.job_id, task.number); }

Task* Watch::find(int number) {
    const auto found = std::ranges::lower_bound(tasks, number, {}, &Task::number);
    return found != tasks.end() && found->number == number ? &*found : nullptr;
}

const std::string& Watch::saved_name(const Task& task) const {
    return !task.saved.empty() ? task.saved : !record.saved.empty() ? record.saved : record.token;
}

bool Watch::retried() const {
    return std::ranges::any_of(tasks, [&](const Task& task) {
        return task.attempt > 1 || !task.away.trip.empty() || (!task.slurm_id.empty() && task.slurm_id != id_of(task));
    });
}

bool Watch::has_completed() const {
    return std::ranges::all_of(tasks, [](const Task& task) {
        return task.is<Completed>() && !task.step_killed() && task.last.kind != Diagnosis::step_failed &&
               task.last.kind != Diagnosis::masked_error;
    });
}

const Task* Watch::cause_to_stop() const {
    if (record.stop_after == 0 || std::ranges::any_of(tasks, &Task::is<Completed>)) return nullptr;
    std::map<std::string, int> counts;
    for (const Task& task : tasks)
        if (task.is<Failed>() && task.last && ++counts[task.last.likeness()] >= record.stop_after) return &task;
    return nullptr;
}

void note_retries(History& history, const std::vector<Watch>& watches) {
    for (const Watch& watch : watches)
        for (const Task& task : watch.tasks)
            if (task.attempt > 1 && !task.ended())
                history.note_retry(watch.id_of(task), watch.record.identity_of(task.number), task.limits);
}

void complete_request(SubmissionRecord& record, const Site& site) {
    Resources& request = record.job.request;
    if (request.time == Seconds(0) && !record.fixed.time)
        request.time = default_time(site, record.placement).value_or(Seconds(0));
    const auto memory = default_memory(site, record.placement);
    if (request.memory || record.fixed.memory || !memory || record.memory_form == MemoryForm::per_gpu) return;
    record.memory_form = memory->form;
    request.memory = memory->size * record.placement.units(memory->form);
}

Words slurm_ids(const TaskRefs& refs) {
    Words ids;
    for (const TaskRef ref : refs) ids.push_back(ref.task->slurm_id);
    return ids;
}

std::vector<Task> tasks_of(const SubmissionRecord& record) {
    std::vector<Task> tasks;
    if (!record.watched) return tasks;
    for (const int number : parse_task_set(record.array).value_or(std::vector{-1}))
        tasks.push_back({.number = number,
                         .slurm_id = record.job_id.empty() ? "" : id_with_task(record.job_id, number),
                         .first_submit = record.job.submitted,
                         .limits = record.granted_to(number),
                         .partition = record.gpu.partition,
                         .no_retry = record.only_stops ? StopReason{StopReason::not_opted_in} : StopReason{},
                         .gpu = record.gpu});
    return tasks;
}

} // namespace sfit
