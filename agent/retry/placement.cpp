#include "agent/retry/steps.hpp"

#include "agent/store/run_table.hpp"
#include "policy/watch/bad_nodes.hpp"
#include "policy/watch/owner_actions.hpp"

namespace sfit {
namespace {

/// The move of a task that has shown that Slurm starts it there.
GpuMove proven_move(const WatchedJobs& jobs, Watch& watch) {
    for (Task& task : watch.tasks) {
        const QueuedJob* job =
            task.gpu && task.attempt > 1 && task.is<Watching>() ? jobs.entry({&watch, &task}) : nullptr;
        if ((job != nullptr && job->state == JobState::running) ||
            (task.gpu && task.attempt > 1 && task.is<Completed>()))
            return task.gpu;
    }
    return {};
}

} // namespace

void retry_gathered_failures(RetryDecider& decider) {
    WatchedJobs& jobs = decider.jobs;
    for (Watch& watch : jobs.watches) {
        const TaskRefs refs = failures_on_bad_nodes(watch, jobs.queue, jobs.now());
        jobs.store.in_batches(refs, [&](TaskRef ref) {
            Task& task = *ref.task;
            task.as<Failed>().failed_after.reset();
            const auto run = latest_run(jobs.store, watch.record.token, watch.id_of(task));
            if (!run) return jobs.save(ref);
            task.first_failure = task.last_end;
            decider.decide({ref,
                            jobs.failed_entry(ref),
                            *run,
                            {.ending = Ending::failed,
                             .retryable = true,
                             .summary = std::string(gathered_failure),
                             .cause = Cause::node}});
            // Only accounting can tell whether its owner has run a forgotten job again, and the next poll asks.
            if (!task.is<Resubmitting>()) return;
            task.as<Resubmitting>().next_try = jobs.now() + Seconds(1);
            jobs.save(ref);
        });
    }
}

bool is_off_bad_nodes(const WatchedJobs& jobs, TaskRef ref) {
    return ref.task->avoided == excluded_nodes(ref.watch->record, jobs.now());
}

void update_exclusions(WatchedJobs& jobs, Cluster& cluster) {
    TaskRefs refs = jobs.tasks_in<Watching, Requeueing>();
    std::erase_if(refs, [&](TaskRef ref) {
        return !jobs.is_pending(ref) || !ref.task->target.empty() || is_off_bad_nodes(jobs, ref);
    });
    if (refs.empty()) return;
    const Instant now = jobs.now();
    auto choices = cluster.node_choices();
    std::erase_if(refs, [&](TaskRef ref) { return !choices.contains(ref.task->slurm_id); });
    std::map<Task*, Words> wanted;
    for (const TaskRef ref : refs) wanted[ref.task] = excluded_nodes(ref.watch->record, now);
    const auto update_for = [&](TaskRef ref) {
        return JobUpdate{.excluded = merged_exclusion(choices[ref.task->slurm_id].excluded,
                                                      ref.watch->record.node_choice.excluded, ref.task->avoided,
                                                      wanted[ref.task])};
    };
    // A retry that Slurm will not change becomes a new job. A task that has yet to run takes its chance.
    std::map<Task*, std::string> refusals;
    send_updates(jobs, cluster, refs, update_for, [&](Task& task, const Reply& reply) {
        if (reply.kind == Reply::refused && task.is<Requeueing>())
            refusals[&task] = reply.text;
        else
            task.avoided = wanted[&task];
    });
    jobs.store.in_batches(refs, [&](TaskRef ref) {
        if (refusals.contains(ref.task) && jobs.is_pending(ref))
            replace_job(jobs, ref, fmt::format("Slurm did not exclude the node ({})", refusals[ref.task]));
    });
}

void move_waiting_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    std::vector<std::pair<TaskRef, GpuMove>> moves;
    for (Watch& watch : jobs.watches) {
        const GpuMove move = watch.record.gpu_key != 0 ? proven_move(jobs, watch) : GpuMove{};
        for (Task& task : watch.tasks) {
            const QueuedJob* job = move && task.is<Watching>() ? jobs.entry({&watch, &task}) : nullptr;
            // A new job would lose the old one's hold, its wait for a parent or a start time, and its owner's changes.
            const bool only_waits = job != nullptr && job->pending() && !job->held() && job->reason != "BeginTime" &&
                                    !contains(job->dependency, "after") &&
                                    !was_raised_by_owner(site, watch.record, task, *job);
            if (only_waits && task.attempt == 1 && !task.no_retry && task.gpu.type == watch.record.gpu.type &&
                task.gpu.type != move.type)
                moves.push_back({{&watch, &task}, move});
        }
    }
    if (moves.empty()) return;
    auto choices = cluster.node_choices();
    jobs.store.in_batches(moves, [&](const auto& entry) {
        const auto& [ref, move] = entry;
        const SubmissionRecord& record = ref.watch->record;
        if (types_named(choices[ref.task->slurm_id].gpus, record.caps.gpus) !=
            types_named(after_move(record.node_choice, ref.task->gpu), record.caps.gpus))
            return;
        ref.task->gpu = move;
        if (!move.partition.empty()) ref.task->partition = move.partition;
        // scontrol would take the new type, but the task might then never start.
        replace_job(jobs, ref, fmt::format("tasks like it have needed {} GPUs", move.type));
    });
}

} // namespace sfit
