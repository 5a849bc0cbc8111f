#include "agent/store/watch.hpp"

#include "policy/slurm/task_set.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sfit {
namespace {

std::string task_id(const std::string& job_id, int number) {
    return number < 0 ? job_id : job_id + "_" + std::to_string(number);
}

} // namespace

std::string_view name_of(TaskState state) {
    constexpr std::array<std::string_view, 10> names{"watching", "retrying",  "retrying",  "retrying", "completed",
                                                     "failed",   "cancelled", "forgotten", "away",     "retrying"};
    return names.at(static_cast<size_t>(state));
}

std::string Watch::id_of(const Task& task) const { return task_id(record.job_id, task.number); }

Task* Watch::find(int number) {
    const auto found =
        std::lower_bound(tasks.begin(), tasks.end(), number, [](const Task& task, int n) { return task.number < n; });
    return found != tasks.end() && found->number == number ? &*found : nullptr;
}

bool Watch::retried() const {
    return std::any_of(tasks.begin(), tasks.end(), [&](const Task& task) {
        return task.attempt > 1 || !task.trip.empty() || (!task.slurm_id.empty() && task.slurm_id != id_of(task));
    });
}

bool Watch::may_migrate() const {
    return std::any_of(tasks.begin(), tasks.end(), [](const Task& task) { return task.may_migrate; });
}

void note_retries(History& history, const std::vector<Watch>& watches) {
    for (const Watch& watch : watches)
        for (const Task& task : watch.tasks)
            if (task.attempt > 1 && !task.concluded()) history.note_retry(watch.id_of(task), task.limits);
}

std::string handled_by(std::string_view child, std::string_view dependency_type) {
    return fmt::format("its {} child {} deals with failure", dependency_type, array_id(child));
}

std::vector<Task> tasks_of(const SubmissionRecord& record) {
    std::vector<Task> tasks;
    if (!record.watched) return tasks;
    for (const int number : parse_task_set(record.array).value_or(std::vector{-1}))
        tasks.push_back({.number = number,
                         .slurm_id = record.job_id.empty() ? "" : task_id(record.job_id, number),
                         .first_submit = record.job.submitted,
                         .limits = record.granted});
    return tasks;
}

} // namespace sfit
