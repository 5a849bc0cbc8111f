// The changes that the wrapper makes to a job once it is in the queue.
#include "wrapper/plan/steps.hpp"

#include "common/os/deadline.hpp"
#include "common/os/programs.hpp"
#include "common/state/site_trials.hpp"
#include "policy/slurm/sbatch_reply.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/plan/notes.hpp"

#include <utility>

namespace sfit {
namespace {

bool update_job(const std::string& job_id, const JobUpdate& update, bool lifts_wait) {
    Words command{"scontrol", "update", "JobId=" + job_id};
    for (std::string& word : update.arguments()) command.push_back(std::move(word));
    if (lifts_wait) command.emplace_back("StartTime=now");
    const CommandResult result = run_slurm(command, Seconds(5));
    if (result.timed_out || lost_contact(result.errors)) throw NoAnswer("scontrol did not answer");
    return result.succeeded();
}

/// Slurm checks a new limit against only the first partition of a list, so each gets a turn at the front.
bool update_in_any(const SubmissionRecord& record, const std::string& id, JobUpdate update, bool lifts_wait) {
    if (update_job(id, update, lifts_wait)) return true;
    const std::string& list = record.placement.partitions;
    bool changed = false;
    for (size_t comma = list.find(','); !changed && comma != std::string::npos; comma = list.find(',', comma + 1)) {
        update.partition = list.substr(comma + 1) + "," + list.substr(0, comma);
        changed = update_job(id, update, false);
    }
    if (update.partition) update_job(id, {.partition = list}, lifts_wait);
    return changed;
}

void note_whether_taken(const Plan& plan, bool taken) {
    within(Seconds(1), [paths = *plan.paths, taken] {
        note_updates(paths, taken);
        return true;
    });
}

/// Returns whether Slurm took the update.
bool change_whole_job(Plan& plan, const JobUpdate& update, bool lifts_wait) {
    SubmissionRecord& record = plan.record;
    JobUpdate back;
    if (update.time) back.time = record.job.request.time;
    if (update.memory) back.memory = record.memory_option(record.job.request);
    const bool changed = !record.job_id.empty() && update_in_any(record, record.job_id, update, lifts_wait);
    if (!changed) {
        if (update.time) record.granted.time = record.job.request.time;
        if (update.memory) record.granted.memory = record.job.request.memory;
        record.cut = false;
        record.aside_reason = reason::refused;
        record.explanation = {"Slurm refused " + join(update.arguments(), " ") + ", so the job keeps its limits"};
    }
    // Slurm may have refused only the size, and may have applied a part.
    if (!record.job_id.empty()) note_whether_taken(plan, changed || update_job(record.job_id, back, lifts_wait));
    return changed;
}

/// One call for each class. The record gets the limits of those that Slurm takes.
void bring_down(Plan& plan) {
    SubmissionRecord& record = plan.record;
    const std::vector<LikeTasks>& groups = record.job.identity.groups;
    const AddedCpus added = ceilings_for(plan.snapshot->site, record.demand(record.job.request)).added_cpus;
    record.task_limits.assign(groups.size(), record.granted);
    std::vector<Resources> tried{record.granted};
    for (const Resources& limits : plan.task_limits) {
        if (holds(tried, limits)) continue;
        tried.push_back(limits);
        JobUpdate update;
        if (limits.time != record.granted.time) update.time = limits.time;
        if (limits.memory != record.granted.memory) update.memory = record.memory_option(limits);
        if (update.memory && added.cpus_for(record.granted.memory, record.job.cpus) > record.job.cpus)
            update.cpus = record.placement;
        Words ids;
        for (size_t group = 0; group < groups.size(); ++group)
            for (const int task : plan.task_limits[group] == limits ? groups[group].tasks : std::vector<int>{})
                ids.push_back(id_with_task(record.job_id, task));
        const auto is_taken = [&](const std::string& some) { return update_in_any(record, some, update, false); };
        if (!std::ranges::all_of(id_expressions(ids), is_taken)) continue;
        for (size_t group = 0; group < groups.size(); ++group)
            if (plan.task_limits[group] == limits) record.task_limits[group] = limits;
    }
}

/// `squeue --array` may leave out the last of an array's waiting tasks if they are evenly spaced, as those of one class
/// often are. An update gives a task a record of its own, so this one leaves a gap among those that have had none.
void break_step(const SubmissionRecord& record) {
    std::vector<int> tasks;
    for (size_t group = 0; group < record.task_limits.size(); ++group)
        if (const auto& own = record.job.identity.groups[group].tasks; record.task_limits[group] == record.granted)
            tasks.insert(tasks.end(), own.begin(), own.end());
    std::ranges::sort(tasks);
    if (is_stepped(tasks)) update_job(id_with_task(record.job_id, tasks[tasks.size() - 2]), {}, true);
}

/// Tasks that were not brought down may spend more than was staked.
void stake_what_stayed(Plan& plan) {
    SubmissionRecord& record = plan.record;
    Stake stake = record.stake;
    for (size_t group = 0; group < record.task_limits.size(); ++group)
        stake.core_seconds += record.job.cpus * static_cast<double>(record.job.identity.groups[group].tasks.size()) *
                              seconds_in(std::max(record.task_limits[group].time -
                                                      std::max(plan.task_limits[group].time, record.job.request.time),
                                                  Seconds(0)));
    if (stake == record.stake) return;
    within(Seconds(1), [paths = *plan.paths, own = record, stake]() mutable {
        hold_stake(paths, own, stake);
        return true;
    });
    record.stake = stake;
}

} // namespace

void change_limits_in_queue(Plan& plan) {
    SubmissionRecord& record = plan.record;
    const auto update = std::exchange(plan.update, std::nullopt);
    if (contains(record.job_id, ";")) return;
    const bool waits = holds(plan.added_options, wait_for_update);
    const bool has_classes = !plan.task_limits.empty() && !record.job_id.empty();
    try {
        const bool is_large_enough = !update || change_whole_job(plan, *update, waits && !has_classes);
        if (has_classes && is_large_enough) bring_down(plan);
        // Its own limits again tell whether the site refuses every such update.
        if (has_classes && !update && waits &&
            std::ranges::count(record.task_limits, record.granted) == std::ssize(record.task_limits))
            note_whether_taken(plan, update_job(record.job_id, {.time = record.granted.time}, false));
        if (has_classes && waits) {
            break_step(record);
            update_job(record.job_id, {}, true);
        }
        stake_what_stayed(plan);
    } catch (const Error&) {
        // The agent reads from the queue what came of it, and the next change is tried in the same way.
    }
    if (!record.task_limits.empty())
        record.explanation.push_back(explain_classes(plan.sizing, record, record.task_limits));
}

} // namespace sfit
