#include "agent/retry/requeue.hpp"

#include "agent/learning/intake.hpp"
#include "agent/retry/job_updates.hpp"
#include "agent/retry/observe.hpp"
#include "agent/slurm/job_output.hpp"
#include "common/os/error.hpp"

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

void resume_watching(Round& round, TaskRef ref) {
    ref.task->state = TaskState::watching;
    round.save(ref);
}

/// Without the usual delay, a requeued job could start before it has its new limits.
bool needs_hold(const Round& round, TaskRef ref) {
    constexpr Seconds time_for_updates{60};
    return ref.watch->record.expedited || round.site.requeue_delay < time_for_updates;
}

/// scontrol would as readily kill a running job or revive a cancelled one, so the queue is read just before.
void send_requeues(Round& round) {
    const TaskRefs claimed = round.tasks_in(TaskState::requeueing);
    if (std::none_of(claimed.begin(), claimed.end(), [&](TaskRef ref) { return round.failed_entry(ref) != nullptr; }))
        return;
    round.read_queue();
    note_cancelled_arrays(round, stopped_tasks(round));
    TaskRefs due;
    round.store.transact([&] {
        for (const TaskRef ref : claimed) {
            if (round.failed_entry(ref) == nullptr) continue;
            ref.task->held = needs_hold(round, ref);
            if (!ref.task->no_retry.empty())
                round.conclude(ref, TaskState::failed, "not retried: " + ref.task->no_retry);
            else if (keep_logs(round, ref))
                due.push_back(ref);
        }
    });
    if (due.empty()) return;
    for (const bool hold : {false, true}) {
        TaskRefs refs = due;
        std::erase_if(refs, [&](TaskRef ref) { return ref.task->held != hold; });
        if (refs.empty()) continue;
        round.store.require_lease();
        const Reply reply = round.cluster.requeue(slurm_ids(refs), hold);
        if (reply.kind == Reply::unknown) throw NoAnswer("scontrol requeue failed: {}", reply.text);
        // A job whose requeue was refused is tried again at each poll, and as a new job once it is purged.
        if (reply.kind == Reply::refused) round.tools.log("scontrol requeue: " + reply.text);
    }
    round.read_queue();
}

/// The tasks whose retry is pending. One that has started, or been cancelled, goes back to being watched.
TaskRefs pending_retries(Round& round) {
    TaskRefs pending;
    for (const TaskRef ref : round.tasks_in(TaskState::requeueing)) {
        const QueuedJob* job = round.entry(*ref.watch, *ref.task);
        if (job == nullptr || job->submitted == ref.task->handled_submit || job->state == "COMPLETING") continue;
        if (job->pending())
            pending.push_back(ref);
        else
            resume_watching(round, ref);
    }
    return pending;
}

JobUpdate shortfall_of(const Round& round, TaskRef ref) {
    const QueuedJob& job = *round.entry(*ref.watch, *ref.task);
    JobUpdate update = shortfall(ref.watch->record, ref.task->limits, job);
    const Resources own = limits_of(ref.watch->record, job);
    const Task& task = *ref.task;
    // The new size may by chance equal the old total, and then look like an unchanged job in another form.
    if (task.update_answered && task.outcome.empty() && update.memory && update.memory->size == job.memory)
        update.memory.reset();
    PerResource<bool> too_high;
    for (const Resource resource : all_resources)
        too_high[resource] = task.blocked[resource] > task.limits[resource] && own[resource] >= task.blocked[resource];
    if (too_high.time || too_high.memory) return update_to(ref.watch->record, task.limits, too_high, job);
    if (ref.task->partition.empty() || ref.task->partition == job.partition) return update;
    update.partition = ref.task->partition;
    // The new partition may allow less time than the job has.
    if (job.time_limit > ref.task->limits.time && ref.task->limits.time > Seconds(0))
        update.time = ref.task->limits.time;
    return update;
}

void start_retries(Round& round, const TaskRefs& refs) {
    UpdateBatches starts;
    TaskRefs held;
    for (const TaskRef ref : refs) {
        starts.add(ref, {.start_soon = true});
        if (ref.task->held) held.push_back(ref);
    }
    starts.send(round, [](TaskRef /*ref*/, const Reply& /*reply*/) {});
    release_or_replace(round, held);
    round.store.transact([&] {
        for (const TaskRef ref : refs) {
            if (ref.task->state != TaskState::requeueing) continue;
            ref.task->outcome.clear();
            ref.task->held = false;
            if (std::exchange(ref.task->blocked, {}) == Resources{}) round.tell(ref, "requeued");
            resume_watching(round, ref);
        }
    });
}

} // namespace

bool keep_logs(Round& round, TaskRef ref) {
    try {
        const Words kept = set_logs_aside(ref.task->logs, ref.task->attempt - 1);
        if (!kept.empty())
            round.tell(ref,
                       fmt::format("the log of attempt {} is kept as {}", ref.task->attempt - 1, join(kept, " and ")));
    } catch (const Error& error) {
        round.conclude(ref, TaskState::failed, fmt::format("not retried: {}", error.what()));
        return false;
    }
    ref.task->logs.clear();
    round.save(ref);
    return true;
}

void requeue_tasks(Round& round) {
    send_requeues(round);

    UpdateBatches raises;
    for (const TaskRef ref : pending_retries(round))
        if (const JobUpdate update = shortfall_of(round, ref);
            !update.arguments().empty() && !ref.task->update_answered)
            raises.add(ref, update);
    raises.send(round, [&](TaskRef ref, const Reply& reply) {
        ref.task->update_answered = true;
        ref.task->outcome = reply.text;
        round.save(ref);
    });
    if (!raises.empty()) round.read_queue();

    TaskRefs ready;
    for (const TaskRef ref : pending_retries(round)) {
        if (shortfall_of(round, ref).arguments().empty())
            ready.push_back(ref);
        else if (ref.task->update_answered)
            replace_job(round, ref,
                        fmt::format("Slurm did not take the new limits{}",
                                    ref.task->outcome.empty() ? "" : " (" + ref.task->outcome + ")"));
    }
    start_retries(round, ready);
}

void give_up_on(Round& round, const TaskRefs& refs, const std::function<std::string(TaskRef)>& why) {
    if (refs.empty()) return;
    round.store.require_lease();
    if (const Reply reply = round.cluster.cancel(slurm_ids(refs)); reply.kind != Reply::done)
        throw NoAnswer("scancel failed: {}", reply.text);
    round.store.transact([&] {
        for (const TaskRef ref : refs) round.conclude(ref, TaskState::failed, "its retry was cancelled: " + why(ref));
    });
}

void replace_job(Round& round, TaskRef ref, const std::string& why) {
    ref.task->state = TaskState::replacing;
    ref.task->outcome.clear();
    round.store.transact([&] {
        round.save(ref);
        round.tell(ref, why + ", so it is to be a new job");
    });
}

void release_or_replace(Round& round, const TaskRefs& held) {
    if (held.empty()) return;
    round.store.require_lease();
    const Reply reply = round.cluster.release(slurm_ids(held));
    if (reply.kind == Reply::unknown) throw NoAnswer("scontrol release failed: {}", reply.text);
    if (reply.kind == Reply::done) return;
    round.read_queue();
    for (const TaskRef ref : held) {
        const QueuedJob* job = round.entry(*ref.watch, *ref.task);
        if (job == nullptr || !job->pending() || !job->held_by_user()) continue;
        ref.task->cannot_hold = true;
        replace_job(round, ref, fmt::format("Slurm refused to release it ({})", reply.text));
    }
}

} // namespace sfit
