#include "agent/retry/steps.hpp"

#include "agent/store/run_table.hpp"
#include "agent/words/reasons.hpp"
#include "common/os/process.hpp"
#include "common/state/spool.hpp"
#include "policy/watch/job_updates.hpp"

#include <utility>

namespace sfit {
namespace {

/// The tasks that are in the queue on their first attempt, and still in sfit's care.
TaskRefs untried_tasks(WatchedJobs& jobs) {
    TaskRefs refs = jobs.tasks_in<Watching>();
    std::erase_if(refs, [&](TaskRef ref) {
        const Task& task = *ref.task;
        return task.attempt > 1 || task.no_retry || !task.target.empty() || jobs.entry(ref) == nullptr ||
               jobs.entry(ref)->unreadable;
    });
    return refs;
}

/// `known`, raised to `wanted` in the resources in which the job is short of that, or else in which it is not.
Resources raised_where(WatchedJobs& jobs, TaskRef ref, bool is_short, const Resources& known, const Resources& wanted) {
    const JobUpdate lacking = shortfall(ref.watch->record, wanted, *jobs.entry(ref));
    return {lacking.time.has_value() == is_short ? std::max(known.time, wanted.time) : known.time,
            lacking.memory.has_value() == is_short ? std::max(known.memory, wanted.memory) : known.memory};
}

/// By watch and group of tasks, for those with a task that waits. None unless a run has ended since this was last
/// asked.
std::map<const Watch*, std::vector<Resources>> limits_by_new_runs(WatchedJobs& jobs, const Site& site,
                                                                  const Model& model, const Config& config) {
    std::map<const Watch*, std::vector<Resources>> wanted;
    const std::string last_run = std::to_string(last_run_row(jobs.store));
    if (jobs.store.value("sized_until_run") == last_run) return wanted;
    std::optional<History> history;
    for (const TaskRef ref : untried_tasks(jobs)) {
        if (!jobs.is_pending(ref) || wanted.contains(ref.watch)) continue;
        if (!history) note_retries(history.emplace(load_history(jobs.store)), jobs.watches);
        keep_leases_alive();
        SubmissionRecord& record = ref.watch->record;
        const Knowledge known{model, *history, config.kill_budget, config.raise_budget,
                              other_stakes(jobs.store.paths(), record)};
        const auto [limits, stake] = limits_while_waiting(*ref.watch, jobs.queue, site, known, jobs.now());
        wanted[ref.watch] = limits;
        // An earlier raise of the same tasks is never taken back.
        const Seconds earlier = std::ranges::max_element(ref.watch->tasks, {}, [](const Task& task) {
                                    return task.early_raise.time;
                                })->early_raise.time;
        if (!stake || (std::ranges::max(limits, {}, &Resources::time).time <= earlier && record.stake)) continue;
        hold_stake(jobs.store.paths(), record, *stake);
        update_record(jobs.store, record);
        set_in_flight(jobs.store, record.token, true);
    }
    if (history) jobs.store.set_value("sized_until_run", last_run);
    return wanted;
}

} // namespace

void raise_pending_tasks(RetryDecider& decider, Cluster& cluster) {
    WatchedJobs& jobs = decider.jobs;
    const Site& site = decider.site;
    TaskRefs unanswered;
    jobs.store.transact([&] {
        const auto wanted = limits_by_new_runs(jobs, site, decider.model, decider.trips.config);
        for (const TaskRef ref : untried_tasks(jobs)) {
            Task& task = *ref.task;
            if (!jobs.is_pending(ref)) continue;
            const auto found = wanted.find(ref.watch);
            const Resources own = found == wanted.end()
                                      ? Resources{}
                                      : found->second.at(ref.watch->record.job.identity.group_of(task.number));
            Resources raise = raised_where(jobs, ref, true, task.early_raise, own);
            for (const Resource resource : all_resources)
                if (raise[resource] > 0 &&
                    was_lowered_by_owner(site, ref.watch->record, task, *jobs.entry(ref), resource))
                    raise.set(resource, 0);
            if (std::exchange(task.early_raise, raise) != raise) {
                task.as<Watching>().update_answered = false;
                jobs.save(ref);
            }
            if (!task.as<Watching>().update_answered) unanswered.push_back(ref);
        }
    });
    send_updates(
        jobs, cluster, unanswered,
        [&](TaskRef ref) { return shortfall(ref.watch->record, ref.task->early_raise, *jobs.entry(ref)); },
        [](Task& task, const Reply& /*reply*/) { task.as<Watching>().update_answered = true; });
    jobs.store.transact([&] {
        for (const TaskRef ref : untried_tasks(jobs)) {
            const Resources limits = raised_where(jobs, ref, false, ref.task->limits, ref.task->early_raise);
            if (std::exchange(ref.task->limits, limits) != limits)
                jobs.save(ref, fmt::format("raised to {} before it started, as jobs like it have needed",
                                           describe_limits(ref.watch->record, limits)));
        }
    });
}

} // namespace sfit
