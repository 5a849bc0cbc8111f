#include "agent/poll.hpp"

#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/learning/sync.hpp"
#include "agent/migration/steps.hpp"
#include "agent/retry/steps.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/system.hpp"
#include "common/state/saved_jobs.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/dependency.hpp"
#include "wrapper/submit/handover.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

using JobIds = std::set<std::string>;

bool is_awaited(const Watch& watch, const JobIds& awaited) {
    return awaited.contains(watch.record.job_id) || std::ranges::any_of(watch.tasks, [&](const Task& task) {
               return !task.away.stand_in.id.empty() && awaited.contains(std::string(array_id(task.away.stand_in.id)));
           });
}

void close_finished_watches(WatchedJobs& jobs, const JobIds& waiting, const JobIds& awaited,
                            const std::set<std::string>& unstarted) {
    std::vector<SubmissionRecord> bets;
    std::set<std::string> completed;
    jobs.store.in_batches(jobs.watches, [&](const Watch& watch) {
        const SubmissionRecord& record = watch.record;
        if (!std::ranges::all_of(watch.tasks, &Task::is_done) || jobs.unfinished.contains(record.token)) return;
        if (jobs.awaiting_kin.contains(record.token) || !watch.notes.notices.empty()) return;
        if (record.lacks_dependency || (!record.watched && unstarted.contains(record.token))) return;
        if (record.watched && watch.has_completed()) completed.insert(record.token);
        const auto stand_in_may_come = [&](const Task& task) {
            return jobs.now() - task.away.stand_in.sent < late_arrival;
        };
        if (std::ranges::any_of(watch.tasks, stand_in_may_come)) return;
        if (record.if_never_satisfied != IfNeverSatisfied::leave && waiting.contains(record.job_id)) return;
        // Slurm has yet to call the child's dependency failed, and only then can it be repaired.
        if (watch.retried() && is_awaited(watch, awaited)) return;
        // A child of a job that has stopped between segments must not take it for a success, once Slurm has forgotten
        // it.
        const bool is_still_followed =
            watch.retried() || (record.hints.resumes && std::ranges::any_of(watch.tasks, &Task::is<Failed>));
        const auto holder = is_still_followed ? std::nullopt : holder_of_id(jobs.store, record.job_id);
        if (holder && holder->token == record.token && !record.job_id.empty())
            clear_followed(jobs.store.paths(), record.job_id);
        if (record.is_bet() && record.watched) bets.push_back(record);
        set_open(jobs.store, record.token, false, jobs.now());
    });
    if (!bets.empty()) settle_bets(jobs.store, bets);
    if (!completed.empty())
        discard_saved_jobs(jobs.store.paths(), [&](const std::string& token, const std::string& /*path*/) {
            return completed.contains(token);
        });
}

/// A task whose trip cannot be read would be away for ever.
void set_unreadable_aside(WatchedJobs& jobs) {
    for (const TaskRef ref : jobs.tasks_in<Away>())
        if (jobs.store.unreadable.contains(ref.task->away.trip))
            jobs.transition(ref, Forgotten{{{.text = "the record of its migration is damaged; look for it on " +
                                                     ref.task->target}}});
    close_unreadable(jobs.store);
}

bool is_settled(const WatchedJobs& jobs, const JobIds& awaited) {
    return !jobs.eventful && std::ranges::all_of(jobs.watches, [&](const Watch& watch) {
        bool live = false;
        for (const Task& task : watch.tasks) {
            if (task.is_done() || task.awaits_array) continue;
            const QueuedJob* job = job_of(jobs.queue, watch, task);
            if (!task.is<Watching>() || job == nullptr || job->has_ended()) return false;
            live = true;
        }
        return live || !is_awaited(watch, awaited);
    });
}

} // namespace

PollResult poll_once(Store& store, const AgentServices& services) {
    drain_spool(store);
    PollResult result{.has_work = has_open_work(store)};
    if (!result.has_work) return result;

    // What needs only the controller goes on while accounting is down, on the limits last known.
    const auto despite_outage = [&](const std::function<void()>& step) {
        try {
            step();
        } catch (const NoAnswer& error) {
            result.trouble = error.what();
        }
    };
    bool site_changed = false;
    despite_outage([&] { site_changed = refresh_site(store, services.cluster, Minutes(30)); });
    Site site = stored_site(store);
    if (site.cluster.empty()) return result;
    result.min_job_age = site.min_job_age;

    GuardedCluster cluster(services.cluster, [&] { store.require_lease(); });
    WatchedJobs jobs = load_watched_jobs(store, cluster, site, services.log);
    OpenTrips trips{jobs, *services.connections, services.config};
    RetryDecider decider{jobs, trips, site, services.model};
    set_unreadable_aside(jobs);
    const auto retry_at_home = [&] {
        requeue_tasks(jobs, cluster, site);
        resubmit_tasks(jobs, cluster, site);
    };
    despite_outage([&] {
        const Instant began = jobs.now();
        look_again(jobs, cluster);
        note_vanished_tasks(jobs, *services.unstarted, began, site);
        despite_outage([&] { diagnose_stopped_tasks(jobs, cluster, site, services.signatures, decider); });
        retry_gathered_failures(decider);
        stop_doomed_arrays(jobs, cluster);
        withdraw_retries(jobs, cluster);
        post_stand_ins(jobs, cluster, trips);
        const auto unstarted = check_starts(jobs, cluster, site);
        retry_at_home();
        advance_trips(decider, cluster, services.signatures);
        // A trip's end may have sent its task home, or left its stand-in with nothing to do.
        if (!trips.all.empty()) retry_at_home();
        give_retries_own_logs(jobs, cluster, site);
        raise_pending_tasks(decider, cluster);
        mark_changed_jobs(jobs, cluster);
        for (const Watch& watch : jobs.watches) publish_successors(store, watch);
        publish_retries(jobs);
        const auto waiting = update_dependents(jobs, cluster, site);
        look_at_running_jobs(jobs, cluster, services.signatures);
        services.notifier->send_notices(jobs, services.config, site.cluster,
                                        Seconds(services.connections->waits_for_calls() ? 60 : 3));
        const JobIds awaited = awaited_parents(jobs.queue);
        close_finished_watches(jobs, waiting, awaited, unstarted);
        result.settled = is_settled(jobs, awaited);
    });
    if (decider.learned || site_changed) publish_snapshot(store, services.model, services.config);
    result.eventful = jobs.eventful;
    result.has_work = has_open_work(store);
    return result;
}

bool check_once(Store& store, const AgentServices& services) {
    drain_spool(store);
    Site site = stored_site(store);
    GuardedCluster cluster(services.cluster, [&] { store.require_lease(); });
    WatchedJobs jobs = load_watched_jobs(store, cluster, site, services.log);
    look_again(jobs, cluster);
    withdraw_retries(jobs, cluster);
    const auto unstarted = check_starts(jobs, cluster, site);
    store.transact([&] {
        for (const Watch& watch : jobs.watches)
            if (!watch.record.needs_watching() && !unstarted.contains(watch.record.token))
                set_open(store, watch.record.token, false, jobs.now());
    });
    return !unstarted.empty();
}

void post_missing_sentinels(Store& store, Cluster& cluster, const Config& config, bool unsettled) {
    const Queue queue = cluster.queue();
    std::set<std::string, std::less<>> guarded; // the empty id stands for "now"
    for (const auto& [id, job] : queue) {
        if (job.name != sentinel_name || job.has_ended() || id == variable_or_empty("SLURM_JOB_ID")) continue;
        const auto terms = parse_dependency(job.dependency).terms;
        guarded.insert(terms.empty() ? "" : terms[0].job);
    }
    for (const Watch& watch : load_open_watches(store)) {
        for (const Task& task : watch.tasks) {
            const auto job = queue.find(task.slurm_id);
            const bool live = task.is<Watching>() && job != queue.end() && !job->second.has_ended();
            if (task.ended() || (!live && (!unsettled || task.awaits_array))) continue;
            const std::string parent(live ? array_id(task.slurm_id) : "");
            if (!guarded.insert(parent).second) continue;
            store.require_lease();
            post_sentinel(store.paths(), config, parent, watch.record.placement.account);
        }
    }
}

} // namespace sfit
