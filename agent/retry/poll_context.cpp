#include "agent/retry/poll_context.hpp"

#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/store/watch_table.hpp"
#include "wrapper/notes.hpp"

#include <fmt/core.h>

namespace sfit {

Round::Round(Store& history, const AgentServices& toolkit)
    : store(history), tools(toolkit), cluster(toolkit.cluster), site(stored_site(history)),
      watches(load_open_watches(history)), trips(load_open_trips(history)) {
    for (Watch& watch : watches) complete_request(watch.record, site);
}

const QueuedJob* Round::entry(const Watch& watch, const Task& task) const {
    const auto found = queue.find(task.slurm_id);
    if (found == queue.end()) return nullptr;
    const QueuedJob& job = found->second;
    if (task.seen && job.restarts == 0) return job.submitted == task.first_submit ? &job : nullptr;
    // Jobs get renamed, and sites move them, but hardly both.
    const bool resembles = job.name == watch.record.job.identity.name || job.directory == watch.record.directory;
    return resembles && (job.restarts > 0 || std::chrono::abs(job.submitted - task.first_submit) <= clock_skew)
               ? &job
               : nullptr;
}

const QueuedJob* Round::failed_entry(TaskRef ref) const {
    const QueuedJob* job = entry(*ref.watch, *ref.task);
    return job != nullptr && job->submitted == ref.task->handled_submit && job->has_ended() ? job : nullptr;
}

TaskRefs Round::tasks_in(TaskState state) {
    TaskRefs refs;
    for (Watch& watch : watches)
        for (Task& task : watch.tasks)
            if (task.state == state) refs.push_back({&watch, &task});
    return refs;
}

void Round::save(TaskRef ref) {
    store.transact([&] { put_task(store, ref.watch->record.token, *ref.task); });
}

void Round::tell(TaskRef ref, const std::string& text) {
    store.transact([&] { add_event(store, ref.watch->record.token, {ref.task->number, cluster.now(), text}); });
    for (const auto line : split(text, '\n')) tools.log(fmt::format("job {}: {}", ref.watch->id_of(*ref.task), line));
    eventful = true;
}

void Round::tell(const Watch& watch, const std::string& text) {
    store.transact([&] { add_event(store, watch.record.token, {-1, cluster.now(), text}); });
    tools.log(fmt::format("job {}: {}",
                          watch.record.job_id.empty() ? printable(watch.record.job.identity.name) : watch.record.job_id,
                          text));
    eventful = true;
}

void Round::conclude(TaskRef ref, TaskState state, const std::string& outcome) {
    ref.task->state = state;
    ref.task->outcome = outcome;
    // A plain `exit 1` at the first attempt is neither a rescue nor a surrender.
    ref.task->notice_due = ref.task->notice_due ||
                           (ref.task->attempt > 1 && (state == TaskState::completed || state == TaskState::failed));
    store.transact([&] {
        save(ref);
        tell(ref, outcome);
    });
}

TaskState retry_state(const SubmissionRecord& record, const Task& task, const QueuedJob* queued,
                      const Resources& limits) {
    // scontrol cannot change --mem-per-gpu.
    return queued != nullptr && queued->requeueable &&
                   (record.memory_form != MemoryForm::per_gpu || limits.memory == task.limits.memory)
               ? TaskState::requeueing
               : TaskState::resubmitting;
}

Words slurm_ids(const TaskRefs& refs) {
    Words ids;
    for (const TaskRef ref : refs) ids.push_back(ref.task->slurm_id);
    return ids;
}

std::string describe_limits(const SubmissionRecord& record, const Resources& limits) {
    Words parts;
    for (const Resource resource : {Resource::memory, Resource::time})
        if (limits[resource] > 0) parts.push_back(format_limit(resource, limits[resource], record));
    return parts.empty() ? "the site's default limits" : join(parts, " and ");
}

} // namespace sfit
