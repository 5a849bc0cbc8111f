#include "agent/retry/steps.hpp"

#include "agent/store/run_table.hpp"
#include "agent/store/watch_table.hpp"
#include "policy/watch/bad_nodes.hpp"

namespace sfit {

namespace {

void retry_elsewhere(RetryDecider& decider, TaskRef ref) {
    WatchedJobs& jobs = decider.jobs;
    Task& task = *ref.task;
    task.as<Failed>().failed_after.reset();
    const auto run = latest_run(jobs.store, ref.watch->record.token, ref.watch->id_of(task));
    if (!run) return jobs.save(ref);
    task.first_failure = task.last_end;
    task.last.become(Diagnosis::gathered);
    decider.decide({ref, jobs.failed_entry(ref), *run, task.last});
    // Only accounting can tell whether its owner has run a forgotten job again, and the next poll asks.
    if (!task.is<Resubmitting>()) return;
    task.as<Resubmitting>().next_try = jobs.now() + Seconds(1);
    jobs.save(ref);
}

/// An array stands by itself, and separate jobs go by their script.
std::pair<std::string, std::uint64_t> kin_key(const SubmissionRecord& record) {
    const std::uint64_t script = record.array.empty() ? record.job.identity.application : 0;
    return {script == 0 ? record.token : "", script};
}

/// Keeps the jobs that have yet to start off the nodes too.
void spare_waiting_kin(WatchedJobs& jobs, const Site& site, const std::vector<Watch*>& kin, const Words& nodes) {
    jobs.store.in_batches(kin, [&](Watch* watch) {
        if (!watch->open || !watch->record.array.empty() || !jobs.is_pending({watch, watch->tasks.data()}) ||
            !can_exclude(site, *watch, watch->tasks[0], nodes, jobs.now()))
            return;
        exclude_nodes(*watch, nodes, jobs.now());
        put_notes(jobs.store, *watch);
    });
}

} // namespace

void retry_gathered_failures(RetryDecider& decider) {
    WatchedJobs& jobs = decider.jobs;
    std::map<std::pair<std::string, std::uint64_t>, std::vector<Watch*>> families;
    for (Watch& watch : jobs.watches)
        if (!watch.tasks.empty()) families[kin_key(watch.record)].push_back(&watch);
    std::optional<std::vector<Watch>> recent;
    for (auto& [key, kin] : families) {
        std::map<std::string, int> failures;
        bool is_live = false;
        for (const Watch* watch : kin)
            for (const Task& task : watch->tasks) {
                is_live = is_live || !task.ended();
                if (awaits_blame(task, jobs.now())) ++failures[task.nodes];
            }
        if (failures.empty()) continue;
        const bool may_gather =
            std::ranges::any_of(failures, [](const auto& entry) { return entry.second >= fewest_failures; });
        if (key.second != 0 && may_gather) {
            // The jobs that have completed show that the script is sound.
            if (!recent) recent = load_recent_watches(jobs.store, jobs.now() - exclusion_span);
            for (Watch& watch : *recent)
                if (!watch.open && kin_key(watch.record) == key && watch.has_completed()) kin.push_back(&watch);
        }
        const auto [refs, nodes] = failures_on_bad_nodes(kin, jobs.queue, jobs.now());
        jobs.store.in_batches(refs, [&](TaskRef ref) { retry_elsewhere(decider, ref); });
        if (!nodes.empty()) spare_waiting_kin(jobs, decider.site, kin, nodes);
        for (const Watch* watch : is_live&& key.second != 0 ? kin : std::vector<Watch*>{})
            if (awaits_blame(watch->tasks[0], jobs.now())) jobs.awaiting_kin.insert(watch->record.token);
    }
}

bool is_off_bad_nodes(const WatchedJobs& jobs, TaskRef ref) {
    return ref.task->avoided == excluded_nodes(*ref.watch, jobs.now());
}

void update_exclusions(WatchedJobs& jobs, Cluster& cluster) {
    TaskRefs refs = jobs.tasks_in<Watching, Requeueing>();
    std::erase_if(refs, [&](TaskRef ref) {
        return !jobs.is_pending(ref) || !ref.task->target.empty() || is_off_bad_nodes(jobs, ref) ||
               (ref.task->is<Watching>() && has_given_up(*ref.watch, {Action::exclude_node}));
    });
    if (refs.empty()) return;
    const Instant now = jobs.now();
    auto choices = cluster.details();
    std::erase_if(refs, [&](TaskRef ref) { return !choices.contains(ref.task->slurm_id); });
    std::map<Task*, Words> wanted;
    for (const TaskRef ref : refs) wanted[ref.task] = excluded_nodes(*ref.watch, now);
    const auto update_for = [&](TaskRef ref) {
        return JobUpdate{.excluded = merged_exclusion(choices[ref.task->slurm_id].excluded,
                                                      ref.watch->record.node_choice.excluded, ref.task->avoided,
                                                      wanted[ref.task])};
    };
    // A retry that Slurm will not change becomes a new job. A task that has yet to run takes its chance.
    std::map<Task*, std::string> refusals;
    send_updates(jobs, cluster, refs, update_for, [&](Task& task, const Reply& reply) {
        if (reply.kind == Reply::refused)
            refusals[&task] = reply.text;
        else
            task.avoided = wanted[&task];
    });
    std::set<const Watch*> counted;
    jobs.store.in_batches(refs, [&](TaskRef ref) {
        if (!refusals.contains(ref.task) || !jobs.is_pending(ref)) return;
        if (ref.task->is<Requeueing>())
            replace_job(jobs, ref, fmt::format("Slurm did not exclude the node ({})", refusals[ref.task]));
        else if (counted.insert(ref.watch).second)
            count_refusal(jobs, *ref.watch, {Action::exclude_node}, refusals[ref.task]);
    });
}

} // namespace sfit
