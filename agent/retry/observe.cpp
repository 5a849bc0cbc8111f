#include "agent/retry/steps.hpp"

#include "common/state/spool.hpp"
#include "policy/slurm/dependency.hpp"

#include <utility>

namespace sfit {
namespace {

void find_by_mark(WatchedJobs& jobs, Watch& watch) {
    if (const QueuedJob* job = marked_job(jobs.queue, watch.record.token)) {
        watch.record.job_id = array_id(job->id);
        update_record(jobs.store, watch.record);
        publish_followed(jobs.store.paths(), watch.record.job_id, {});
    } else if (std::ranges::any_of(watch.tasks, [](const Task& task) { return !task.ended(); })) {
        // Its owner or the site may have replaced its comment.
        watch.record.obstacles.push_back({Obstacle::no_job_id});
        update_record(jobs.store, watch.record);
    }
    for (Task& task : watch.tasks) {
        if (task.ended()) continue;
        if (watch.record.job_id.empty()) {
            jobs.transition({&watch, &task}, Forgotten{{{.text = "it left the queue before sfit learned its id"}}});
            continue;
        }
        task.slurm_id = watch.id_of(task);
        jobs.save({&watch, &task});
    }
}

void note_failure_handlers(WatchedJobs& jobs) {
    std::map<std::string, std::string> children; // by parent
    for (const auto& [id, job] : jobs.queue) {
        if (!job.pending() || job.name == sentinel_name ||
            !(contains(job.dependency, "afterany") || contains(job.dependency, "afternotok")))
            continue;
        for (const auto& term : parse_dependency(job.dependency).terms)
            if (term.handles_failure() && !term.failed) children.try_emplace(term.job, term.type + ":" + id);
    }
    if (children.empty()) return;
    for (Watch& watch : jobs.watches)
        for (Task& task : watch.tasks)
            for (const std::string& name : {task.slurm_id, std::string(array_id(task.slurm_id))})
                if (const auto found = children.find(name);
                    found != children.end() && (task.is<Watching>() || task.attempt != task.asked_for))
                    forbid_retry(jobs, {&watch, &task}, {StopReason::child_handles_failure, found->second});
}

/// Slurm gives its ids out again once it has lost its state. The queue may show that, or a later submission.
void note_lost_ids(WatchedJobs& jobs, Watch& watch) {
    std::map<std::string, std::optional<IdHolder>, std::less<>> holders;
    for (Task& task : watch.tasks) {
        if (task.slurm_id.empty() || task.id_lost_at != Instant{}) continue;
        const auto [holder, is_new] = holders.try_emplace(std::string(array_id(task.slurm_id)));
        if (is_new) holder->second = holder_of_id(jobs.store, holder->first);
        auto reused = id_reused_at(jobs.queue, task);
        if (!reused && holder->second && holder->second->token != watch.record.token) {
            // A job with the holder's mark tells the time by Slurm's clock.
            const auto job = jobs.queue.find(task.slurm_id);
            const bool is_marked = job != jobs.queue.end() && job->second.restarts == 0 &&
                                   mark_in(job->second.comment).starts_with(holder->second->token);
            reused = is_marked ? job->second.submitted : holder->second->submitted;
        }
        if (!reused) continue;
        task.id_lost_at = *reused;
        jobs.save({&watch, &task});
    }
}

} // namespace

WatchedJobs load_watched_jobs(Store& store, Cluster& cluster, const Site& site, const Log& log) {
    WatchedJobs jobs{store, load_open_watches(store), [&cluster] { return cluster.now(); }, log};
    for (Watch& watch : jobs.watches) complete_request(watch.record, site);
    return jobs;
}

void forbid_retry(WatchedJobs& jobs, TaskRef ref, const StopReason& why) {
    const StopReason& known = ref.task->no_retry;
    if (ref.task->ended() || (known && (known.withdraws_retry() || !why.withdraws_retry()))) return;
    ref.task->no_retry = why;
    jobs.save(ref);
}

void note_queue(WatchedJobs& jobs) {
    jobs.store.in_batches(jobs.watches, [&](Watch& watch) {
        if (watch.record.watched && watch.record.job_id.empty()) find_by_mark(jobs, watch);
        note_lost_ids(jobs, watch);
        for (Task& task : watch.tasks) {
            const QueuedJob* job = task.seen || task.ended() ? nullptr : jobs.entry({&watch, &task});
            if (job == nullptr || job->restarts > 0 || job->unreadable) continue;
            task.seen = true;
            task.first_submit = job->submitted;
            task.was_requeueable = job->requeueable;
            jobs.save({&watch, &task});
        }
    });
    jobs.store.transact([&] { note_failure_handlers(jobs); });
}

void note_vanished_tasks(WatchedJobs& jobs, UnstartedTasks& unstarted, Instant began, const Site& site) {
    const UnstartedTasks before = std::exchange(unstarted, {began});
    for (Watch& watch : jobs.watches) {
        std::map<std::string_view, Instant> submitted; // of its arrays that are still in the queue
        std::vector<const Task*> missing;
        for (Task& task : watch.tasks) {
            if (task.number < 0) continue;
            const QueuedJob* job = jobs.entry({&watch, &task});
            if (job == nullptr && task.is<Watching>()) missing.push_back(&task);
            if (job == nullptr || job->restarts > 0 || job->unreadable) continue;
            submitted[array_id(job->id)] = job->submitted;
            if (job->pending()) unstarted.ids.emplace(watch.record.token, job->id);
        }
        for (const Task* task : missing) {
            const auto array = submitted.find(array_id(task->slurm_id));
            if (array == submitted.end()) continue;
            const bool was_seen = before.ids.contains({watch.record.token, task->slurm_id});
            if (jobs.now() - (was_seen ? before.seen : array->second) < site.min_job_age) jobs.vanished.insert(task);
        }
    }
}

std::vector<StoppedTask> stopped_tasks(WatchedJobs& jobs) {
    std::vector<StoppedTask> stopped;
    for (const TaskRef ref : jobs.tasks_in<Watching, Requeueing, Replacing, Resubmitting>()) {
        const QueuedJob* job = jobs.entry(ref);
        if (job == nullptr || job->has_ended() || (ref.task->number >= 0 && !job->live()))
            stopped.push_back({ref, job});
    }
    return stopped;
}

void note_cancelled_arrays(WatchedJobs& jobs, const std::vector<StoppedTask>& stopped) {
    // A task that had ended is in the array again if its owner has requeued it.
    std::vector<StoppedTask> requeued;
    for (const TaskRef ref : jobs.tasks_in<Completed, Failed>())
        if (const QueuedJob* job = ref.task->number >= 0 && ref.task->target.empty() ? jobs.entry(ref) : nullptr;
            job != nullptr && job->restarts > 0 && job->submitted > ref.task->handled_submit &&
            job->state == JobState::cancelled)
            requeued.push_back({ref, job});
    std::vector<StoppedTask> all = stopped;
    all.insert(all.end(), requeued.begin(), requeued.end());
    for (const WatchedArray& array : cancelled_arrays(all, jobs.queue))
        jobs.store.transact([&] {
            // The first id stands for the whole job, and a later one for the tasks that it has taken over.
            for (Task& task : array.first->tasks)
                if (array.second == array.first->record.job_id || array.second == array_id(task.slurm_id))
                    forbid_retry(jobs, {array.first, &task}, {StopReason::array_cancelled});
        });
    jobs.store.in_batches(requeued, [&](const StoppedTask& task) {
        task.ref.task->handled_submit = task.queued->submitted;
        jobs.save(task.ref);
    });
}

void look_again(WatchedJobs& jobs, Cluster& cluster) {
    jobs.queue = cluster.queue();
    note_queue(jobs);
    note_cancelled_arrays(jobs, stopped_tasks(jobs));
    note_owner_actions(jobs, cluster);
}

} // namespace sfit
