#include "agent/poll.hpp"

#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/learning/sync.hpp"
#include "agent/migration/stand_ins.hpp"
#include "agent/migration/trip_steps.hpp"
#include "agent/retry/array_limits.hpp"
#include "agent/retry/dependents.hpp"
#include "agent/retry/diagnose.hpp"
#include "agent/retry/notify.hpp"
#include "agent/retry/observe.hpp"
#include "agent/retry/requeue.hpp"
#include "agent/retry/resubmit.hpp"
#include "agent/retry/start_check.hpp"
#include "agent/store/watch_table.hpp"
#include "common/state/spool.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

using JobIds = std::set<std::string>;

bool is_awaited(const Watch& watch, const JobIds& awaited) {
    return awaited.contains(watch.record.job_id) ||
           std::any_of(watch.tasks.begin(), watch.tasks.end(), [&](const Task& task) {
               return !task.stand_in.empty() && awaited.contains(std::string(array_id(task.stand_in)));
           });
}

void close_finished_watches(Round& round, const JobIds& waiting, const JobIds& awaited,
                            const std::set<std::string>& unstarted) {
    std::vector<SubmissionRecord> cuts;
    round.store.transact([&] {
        for (const Watch& watch : round.watches) {
            const SubmissionRecord& record = watch.record;
            if (!std::all_of(watch.tasks.begin(), watch.tasks.end(),
                             [](const Task& task) { return task.concluded() && !task.notice_due; }))
                continue;
            if (!record.watched && unstarted.contains(record.token)) continue;
            if (!watch.may_migrate()) discard_saved_job(round.store.paths(), record.token);
            const auto stand_in_may_come = [&](const Task& task) {
                return round.cluster.now() - task.stand_in_sent < late_arrival;
            };
            if (std::any_of(watch.tasks.begin(), watch.tasks.end(), stand_in_may_come)) continue;
            if (record.if_never_satisfied != IfNeverSatisfied::leave && waiting.contains(record.job_id)) continue;
            // Slurm has yet to call the child's dependency failed, and only then can it be repaired.
            if (watch.retried() && is_awaited(watch, awaited)) continue;
            if (!watch.retried() && !record.job_id.empty()) clear_followed(round.store.paths(), record.job_id);
            if (record.cut && record.watched) cuts.push_back(record);
            set_open(round.store, record.token, false, round.cluster.now());
        }
        settle_cuts(round.store, cuts);
    });
}

bool is_settled(const Round& round, const JobIds& awaited) {
    return !round.eventful && std::all_of(round.watches.begin(), round.watches.end(), [&](const Watch& watch) {
        bool live = false;
        for (const Task& task : watch.tasks) {
            if (task.concluded() && !task.notice_due) continue;
            const QueuedJob* job = round.entry(watch, task);
            if (task.state != TaskState::watching || job == nullptr || job->has_ended()) return false;
            live = true;
        }
        return live || !is_awaited(watch, awaited);
    });
}

} // namespace

PollResult poll_once(Store& store, const AgentServices& tools) {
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
    despite_outage([&] { site_changed = refresh_site(store, tools.cluster, Minutes(30)); });
    Round round(store, tools);
    if (round.site.cluster.empty()) return result;
    result.min_job_age = round.site.min_job_age;
    despite_outage([&] {
        round.read_queue();
        note_queue(round);
        despite_outage([&] { review_endings(round); });
        post_stand_ins(round);
        advance_trips(round);
        if (round.learned || site_changed) publish_snapshot(store, tools.model, tools.config);
        const auto unstarted = check_starts(round);
        requeue_tasks(round);
        resubmit_tasks(round);
        raise_pending_siblings(round);
        for (const Watch& watch : round.watches) publish_successors(store.paths(), watch);
        const auto waiting = update_dependents(round);
        send_notices(round);
        const JobIds awaited = awaited_parents(round.queue);
        close_finished_watches(round, waiting, awaited, unstarted);
        result.settled = is_settled(round, awaited);
    });
    result.eventful = round.eventful;
    result.has_work = has_open_work(store);
    return result;
}

bool check_once(Store& store, const AgentServices& tools) {
    drain_spool(store);
    Round round(store, tools);
    round.read_queue();
    note_queue(round);
    const auto unstarted = check_starts(round);
    store.transact([&] {
        for (const Watch& watch : round.watches)
            if (!watch.record.needs_watching() && !unstarted.contains(watch.record.token))
                set_open(store, watch.record.token, false, round.cluster.now());
    });
    return !unstarted.empty();
}

} // namespace sfit
