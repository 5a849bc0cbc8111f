#include "agent/retry/steps.hpp"

#include "common/state/spool.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/watch/retry_rules.hpp"
#include "wrapper/sentinel.hpp"

namespace sfit {
namespace {

void forbid_retry(WatchedJobs& jobs, TaskRef ref, const StopReason& why) {
    if (ref.task->ended() || ref.task->no_retry) return;
    ref.task->no_retry = why;
    jobs.save(ref);
}

void find_by_mark(WatchedJobs& jobs, Watch& watch) {
    if (const QueuedJob* job = marked_job(jobs.queue, watch.record.token)) {
        watch.record.job_id = array_id(job->id);
        update_record(jobs.store, watch.record);
        publish_followed(jobs.store.paths(), watch.record.job_id, {});
    }
    for (Task& task : watch.tasks) {
        if (task.ended()) continue;
        if (watch.record.job_id.empty()) {
            jobs.transition({&watch, &task}, Forgotten{{"left the queue before sfit learned its id"}});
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
            if (term.handles_failure()) children.try_emplace(term.job, term.type + ":" + id);
    }
    if (children.empty()) return;
    for (Watch& watch : jobs.watches)
        for (Task& task : watch.tasks)
            for (const std::string& name : {task.slurm_id, std::string(array_id(task.slurm_id))})
                if (const auto found = children.find(name); found != children.end())
                    forbid_retry(jobs, {&watch, &task}, {StopReason::child_handles_failure, found->second});
}

} // namespace

void note_queue(WatchedJobs& jobs) {
    jobs.store.transact([&] {
        for (Watch& watch : jobs.watches) {
            if (watch.record.watched && watch.record.job_id.empty()) find_by_mark(jobs, watch);
            for (Task& task : watch.tasks) {
                const QueuedJob* job = task.seen || task.ended() ? nullptr : jobs.entry({&watch, &task});
                if (job == nullptr || job->restarts > 0) continue;
                task.seen = true;
                task.first_submit = job->submitted;
                task.was_requeueable = job->requeueable;
                jobs.save({&watch, &task});
            }
        }
        note_failure_handlers(jobs);
    });
}

std::vector<StoppedTask> stopped_tasks(WatchedJobs& jobs) {
    std::vector<StoppedTask> stopped;
    for (const TaskRef ref : jobs.tasks_in<Watching, Requeueing>())
        if (const QueuedJob* job = jobs.entry(ref); job == nullptr || job->has_ended()) stopped.push_back({ref, job});
    return stopped;
}

void note_cancelled_arrays(WatchedJobs& jobs, const std::vector<StoppedTask>& stopped) {
    for (Watch* watch : cancelled_arrays(stopped, jobs.queue))
        jobs.store.transact([&] {
            for (Task& task : watch->tasks) forbid_retry(jobs, {watch, &task}, {StopReason::array_cancelled});
        });
}

} // namespace sfit
