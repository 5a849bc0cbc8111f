#include "agent/status/views.hpp"

#include "agent/status/survey.hpp"
#include "agent/status/verdict.hpp"
#include "agent/words/endings.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

std::string line_on(const std::vector<const RecentJob*>& failed, const std::vector<RecentJob>& jobs) {
    const RecentJob& job =
        **std::ranges::max_element(failed, {}, [](const RecentJob* each) { return each->leading_task().since; });
    const TaskGroup group = task_groups(job, jobs)[0];
    const RecentTask& task = *group.tasks[0];
    const std::string what =
        fmt::format("{}{} {}{}", task.number >= 0 ? counted(std::ssize(group.tasks), "task") + " of " : "",
                    named_job(job.id, job.name), printable(describe(task.diagnosis)),
                    task.task != nullptr && !task.awaits_blame ? ", and will not be retried" : "");
    if (failed.size() > 1)
        return fmt::format("{}, and {} failed; `sfit status` shows what to do", what,
                           counted(std::ssize(failed) - 1, "other job"));
    if (task.task != nullptr || !exhausted(task.diagnosis.ending) || !task.diagnosis.retryable ||
        task.next.options != Words{})
        return fmt::format("{}; `sfit why {}` shows the cause", what, job.id);
    return fmt::format("{}; `{}` runs {} again with more", what, group.command(job),
                       group.tasks.size() > 1 ? "them" : "it");
}

} // namespace

std::string note_on_failures(const Config& config, const Words& explained) {
    constexpr Seconds overlap = Minutes(15); // records reach the database late when the controller is busy
    Survey survey(config, true);
    // A line for each job that has been told of, and one for how far accounting has been read.
    const std::string path = path_in(survey.store->paths().told(), "jobs");
    std::string text = read_private_file(path, 16 << 20).value_or("");
    std::map<std::string, Instant> told;
    for (std::string_view line : split(text, '\n'))
        told.insert({std::string(take_until(line, ' ')), Instant(Seconds(parse_integer(line).value_or(0)))});
    const Instant moment = now();
    const Instant since = std::max(moment - status_span, std::min(told["until"], moment) - overlap);
    survey.look_since(since, since);
    if (survey.is_whole) told["until"] = moment;

    // A job may be given up on again after `sfit retry`.
    const auto key_of = [](const RecentJob& job) {
        const Task* own = job.leading_task().task;
        return fmt::format("{}@{}", job.id, own != nullptr ? own->asked_for : 0);
    };
    const auto is_news = [&](const RecentJob& job) {
        const RecentTask& task = job.leading_task();
        return task.standing == Standing::failed && task.needs_attention() && !task.is_interactive() &&
               !is_managed(job) && !told.contains(key_of(job)) &&
               !(task.task != nullptr ? task.task->no_retry.withdraws_retry() : survey.is_unrecorded(task));
    };
    for (RecentJob& job : survey.jobs)
        if (!is_news(job))
            for (RecentTask& task : job.tasks) task.dismissed = true;
    judge_failures(survey, {});
    std::vector<const RecentJob*> failed;
    for (const RecentJob& job : survey.jobs) {
        if (is_news(job) && !holds(explained, job.id)) failed.push_back(&job);
        if (!job.tasks[0].dismissed) told[key_of(job)] = moment;
    }
    text.clear();
    for (const auto& [key, at] : told)
        if (at >= moment - status_span) text += fmt::format("{} {}\n", key, at.time_since_epoch().count());
    replace_file(path, text);
    return failed.empty() ? "" : line_on(failed, survey.jobs);
}

} // namespace sfit
