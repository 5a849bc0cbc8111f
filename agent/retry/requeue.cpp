#include "agent/retry/steps.hpp"

#include "agent/output/reasons.hpp"
#include "agent/slurm/job_output.hpp"
#include "policy/watch/job_updates.hpp"
#include "policy/watch/retry_rules.hpp"

namespace sfit {
namespace {

/// scontrol would as readily kill a running job or revive a cancelled one, so the queue is read just before.
void send_requeues(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    const TaskRefs decided = jobs.tasks_in<Requeueing>();
    if (std::ranges::none_of(decided, [&](TaskRef ref) { return jobs.failed_entry(ref) != nullptr; })) return;
    jobs.queue = cluster.queue();
    note_cancelled_arrays(jobs, stopped_tasks(jobs));
    std::map<bool, Words> due; // by whether they are to be held
    jobs.store.transact([&] {
        for (const TaskRef ref : decided) {
            if (jobs.failed_entry(ref) == nullptr) continue;
            const bool hold = ref.task->as<Requeueing>().held = needs_hold(ref.watch->record, site);
            if (ref.task->no_retry)
                jobs.transition(ref, Failed{{"not retried: " + describe(ref.task->no_retry)}});
            else if (keep_logs(jobs, ref))
                due[hold].push_back(ref.task->slurm_id);
        }
    });
    // A job whose requeue was refused is tried again at each poll, and as a new job once it is purged.
    for (const auto& [hold, ids] : due)
        if (const Reply reply = cluster.requeue(ids, hold); reply.kind == Reply::refused)
            jobs.log("scontrol requeue: " + reply.text);
    if (!due.empty()) jobs.queue = cluster.queue();
}

/// The tasks whose retry is pending. One that has started, or been cancelled, goes back to being watched.
TaskRefs pending_retries(WatchedJobs& jobs) {
    TaskRefs pending;
    for (const TaskRef ref : jobs.tasks_in<Requeueing>()) {
        const QueuedJob* job = jobs.entry(ref);
        if (job == nullptr || job->submitted == ref.task->handled_submit || job->state == JobState::completing)
            continue;
        job->pending() ? pending.push_back(ref) : jobs.transition(ref, Watching{});
    }
    return pending;
}

void start_retries(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& refs) {
    if (refs.empty()) return;
    cluster.update(slurm_ids(refs), {.start_soon = true});
    TaskRefs held = refs;
    std::erase_if(held, [](TaskRef ref) { return !ref.task->as<Requeueing>().held; });
    release_or_replace(jobs, cluster, held);
    jobs.store.transact([&] {
        for (const TaskRef ref : refs)
            if (ref.task->is<Requeueing>())
                jobs.transition(ref, Watching{}, ref.task->as<Requeueing>().blocked == Resources{} ? "requeued" : "");
    });
}

} // namespace

void requeue_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    send_requeues(jobs, cluster, site);

    const auto lacking = [&](TaskRef ref) { return update_for_retry(ref.watch->record, *ref.task, *jobs.entry(ref)); };
    TaskRefs unanswered = pending_retries(jobs);
    std::erase_if(unanswered, [](TaskRef ref) { return ref.task->as<Requeueing>().update_answered; });
    send_updates(jobs, cluster, unanswered, lacking, [](Task& task, const Reply& reply) {
        task.as<Requeueing>().update_answered = true;
        task.as<Requeueing>().refusal = reply.text;
    });

    TaskRefs ready;
    for (const TaskRef ref : pending_retries(jobs)) {
        const Requeueing& phase = ref.task->as<Requeueing>();
        if (lacking(ref).empty())
            ready.push_back(ref);
        else if (phase.update_answered)
            replace_job(jobs, ref,
                        "Slurm did not take the new limits" +
                            (phase.refusal.empty() ? "" : " (" + phase.refusal + ")"));
    }
    start_retries(jobs, cluster, ready);
}

void send_updates(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& refs,
                  const std::function<JobUpdate(TaskRef)>& update_for,
                  const std::function<void(Task&, const Reply&)>& on_answer) {
    std::map<Words, TaskRefs> batches;
    for (const TaskRef ref : refs)
        if (const JobUpdate update = update_for(ref); !update.empty()) batches[update.arguments()].push_back(ref);
    for (const auto& batch : batches) {
        const Reply reply = cluster.update(slurm_ids(batch.second), update_for(batch.second[0]));
        jobs.store.transact([&] {
            for (const TaskRef ref : batch.second) {
                on_answer(*ref.task, reply);
                jobs.save(ref);
            }
        });
    }
    if (!batches.empty()) jobs.queue = cluster.queue();
}

void release_or_replace(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& held) {
    const Reply reply = held.empty() ? Reply{} : cluster.release(slurm_ids(held));
    if (reply.kind == Reply::done) return;
    jobs.queue = cluster.queue();
    for (const TaskRef ref : held) {
        if (!jobs.is_pending(ref) || !jobs.entry(ref)->held_by_user()) continue;
        ref.task->cannot_hold = true;
        replace_job(jobs, ref, fmt::format("Slurm refused to release it ({})", reply.text));
    }
}

bool keep_logs(WatchedJobs& jobs, TaskRef ref) {
    const int attempt = ref.task->attempt - 1;
    Words kept;
    try {
        kept = set_logs_aside(ref.task->logs, attempt);
    } catch (const Error& error) {
        jobs.transition(ref, Failed{{fmt::format("not retried: {}", error.what())}});
        return false;
    }
    ref.task->logs.clear();
    jobs.save(ref,
              kept.empty() ? "" : fmt::format("the log of attempt {} is kept as {}", attempt, join(kept, " and ")));
    return true;
}

} // namespace sfit
