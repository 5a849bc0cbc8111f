#include "agent/requeueing.hpp"

#include "agent/intake.hpp"
#include "agent/job_updates.hpp"
#include "agent/log_files.hpp"
#include "agent/sightings.hpp"
#include "common/error.hpp"

#include <algorithm>

namespace sfit {
namespace {

void resume_watching(Round& round, TaskRef ref) {
    ref.task->state = TaskState::watching;
    round.save(ref);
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
            if (!ref.task->no_retry.empty())
                round.conclude(ref, TaskState::failed, "not retried: " + ref.task->no_retry);
            else if (keep_logs(round, ref))
                due.push_back(ref);
        }
    });
    if (due.empty()) return;
    round.store.require_lease();
    const Reply reply = round.cluster.requeue(slurm_ids(due));
    if (reply.kind == Reply::unknown) throw NoAnswer("scontrol requeue failed: {}", reply.text);
    // A job whose requeue was refused is tried again at each poll, and as a new job once it is purged.
    if (reply.kind == Reply::refused) round.tools.log("scontrol requeue: " + reply.text);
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
    if (ref.task->partition.empty() || ref.task->partition == job.partition) return update;
    update.partition = ref.task->partition;
    // The new partition may allow less time than the job has.
    if (job.time_limit > ref.task->limits.time && ref.task->limits.time > Seconds(0))
        update.time = ref.task->limits.time;
    return update;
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

    UpdateBatches starts;
    TaskRefs refused;
    for (const TaskRef ref : pending_retries(round)) {
        if (shortfall_of(round, ref).arguments().empty())
            starts.add(ref, {.start_soon = true});
        else if (ref.task->update_answered)
            refused.push_back(ref);
    }
    starts.send(round, [&](TaskRef ref, const Reply& /*reply*/) {
        ref.task->outcome.clear();
        resume_watching(round, ref);
        round.tell(ref, "requeued");
    });
    give_up_on(round, refused,
               [](TaskRef ref) { return fmt::format("Slurm refused the new limits ({})", ref.task->outcome); });
}

bool never_starts(std::string_view reason) {
    const bool per_job_limit = (reason.starts_with("QOSMax") || reason.starts_with("AssocMax")) &&
                               (contains(reason, "PerJob") || contains(reason, "PerNode"));
    return per_job_limit || reason == "BadConstraints" || reason == "PartitionTimeLimit" || reason == "MaxMemPerLimit";
}

void cancel_stuck_retries(Round& round) {
    TaskRefs stuck;
    for (const TaskRef ref : round.tasks_in(TaskState::watching)) {
        const QueuedJob* job =
            ref.task->attempt > 1 || !ref.task->target.empty() ? round.entry(*ref.watch, *ref.task) : nullptr;
        if (job != nullptr && job->pending() && never_starts(job->reason)) stuck.push_back(ref);
    }
    give_up_on(round, stuck, [&](TaskRef ref) {
        return fmt::format("Slurm would never start it ({})", round.entry(*ref.watch, *ref.task)->reason);
    });
}

} // namespace sfit
