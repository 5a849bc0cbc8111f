#include "agent/retry/observe.hpp"

#include "agent/retry/job_updates.hpp"
#include "agent/slurm/job_output.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/sentinel.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

void forbid_retry(Round& round, TaskRef ref, const std::string& why) {
    if (ref.task->concluded() || !ref.task->no_retry.empty()) return;
    ref.task->no_retry = why;
    round.save(ref);
}

void find_by_mark(Round& round, Watch& watch) {
    const std::string mark = comment_mark(watch.record.token);
    const auto found = std::find_if(round.queue.begin(), round.queue.end(),
                                    [&](const auto& entry) { return contains(entry.second.comment, mark); });
    if (found != round.queue.end()) {
        watch.record.job_id = array_id(found->first);
        update_record(round.store, watch.record);
        publish_followed(round.store.paths(), watch.record.job_id, {});
    }
    for (Task& task : watch.tasks) {
        if (task.concluded()) continue;
        if (watch.record.job_id.empty()) {
            round.conclude({&watch, &task}, TaskState::forgotten, "left the queue before sfit learned its id");
            continue;
        }
        task.slurm_id = watch.id_of(task);
        round.save({&watch, &task});
    }
}

void note_failure_handlers(Round& round) {
    std::map<std::string, std::string> reasons; // by parent
    for (const auto& [id, job] : round.queue) {
        if (!job.pending() || job.name == sentinel_name ||
            !(contains(job.dependency, "afterany") || contains(job.dependency, "afternotok")))
            continue;
        for (const auto& term : parse_dependency(job.dependency).terms)
            if (term.handles_failure()) reasons.try_emplace(term.job, handled_by(id, term.type));
    }
    if (reasons.empty()) return;
    for (Watch& watch : round.watches)
        for (Task& task : watch.tasks)
            for (const std::string& name : {task.slurm_id, std::string(array_id(task.slurm_id))})
                if (const auto found = reasons.find(name); found != reasons.end())
                    forbid_retry(round, {&watch, &task}, found->second);
}

/// The last of the attempts that belong to the task, among all that ever had its id.
const JobRecord* latest_attempt(const Task& task, const std::vector<const JobRecord*>& attempts) {
    const auto distance = [&](const JobRecord* attempt) {
        return std::chrono::abs(attempt->submitted - task.first_submit);
    };
    auto attempt =
        std::min_element(attempts.begin(), attempts.end(), [&](auto a, auto b) { return distance(a) < distance(b); });
    if (attempt == attempts.end() || distance(*attempt) > (task.seen ? Seconds(0) : clock_skew)) return nullptr;
    for (auto next = attempt + 1; next != attempts.end(); attempt = next++) {
        const bool requeued_by_us = (*attempt)->submitted <= task.handled_submit && (*attempt)->name == (*next)->name;
        if (!may_have_restarted((*attempt)->state) && !requeued_by_us && (*next)->submitted != (*attempt)->submitted)
            break;
    }
    return *attempt;
}

int restarts_before(const JobRecord& attempt, const Task& task, const std::vector<const JobRecord*>& attempts) {
    std::set<Instant> earlier; // a job that is resized has several rows
    for (const JobRecord* other : attempts)
        if (other->submitted >= task.first_submit - clock_skew && other->submitted < attempt.submitted)
            earlier.insert(other->submitted);
    return static_cast<int>(earlier.size());
}

/// For a site without accounting.
JobRecord record_from(const QueuedJob& job, const SubmissionRecord& submission) {
    JobRecord record;
    record.state = job.state;
    record.signal = job.wait_status & 0x7f;
    record.exit_code = (job.wait_status >> 8) & 0xff;
    record.started = job.started;
    record.ended = job.ended;
    record.elapsed = job.ended - job.started;
    record.node_list = job.host;
    record.id = job.id;
    record.raw_id = job.raw_id;
    record.user = user_name();
    record.name = job.name;
    record.partition = job.partition;
    record.submitted = job.submitted;
    record.limits = limits_of(submission, job);
    return record;
}

} // namespace

void note_queue(Round& round) {
    round.store.transact([&] {
        for (Watch& watch : round.watches) {
            if (watch.record.watched && watch.record.job_id.empty()) find_by_mark(round, watch);
            for (Task& task : watch.tasks) {
                const QueuedJob* job = task.seen || task.concluded() ? nullptr : round.entry(watch, task);
                if (job == nullptr || job->restarts > 0) continue;
                task.seen = true;
                task.first_submit = job->submitted;
                task.was_requeueable = job->requeueable;
                round.save({&watch, &task});
            }
        }
        note_failure_handlers(round);
    });
}

std::vector<StoppedTask> stopped_tasks(Round& round) {
    std::vector<StoppedTask> stopped_list;
    for (const TaskState state : {TaskState::watching, TaskState::requeueing}) {
        for (const TaskRef ref : round.tasks_in(state)) {
            const QueuedJob* job = round.entry(*ref.watch, *ref.task);
            if (job == nullptr || job->has_ended()) stopped_list.push_back({ref, job});
        }
    }
    return stopped_list;
}

void consult_accounting(Round& round, std::vector<StoppedTask>& stopped_list) {
    if (stopped_list.empty()) return;
    if (!round.site.has_accounting) {
        for (StoppedTask& stopped : stopped_list)
            if (stopped.queued != nullptr) stopped.attempt = record_from(*stopped.queued, stopped.ref.watch->record);
        return;
    }
    std::set<std::string> jobs;
    for (const StoppedTask& stopped : stopped_list) jobs.emplace(array_id(stopped.ref.task->slurm_id));
    const bool numbers_logs = round.site.release >= first_release_naming_attempts;
    const auto records = round.cluster.attempts_of({jobs.begin(), jobs.end()}, numbers_logs);

    std::map<std::string, std::vector<const JobRecord*>> by_id;
    // Tasks that were cancelled before they started share one row, which may still name others too.
    std::map<std::string, std::vector<const JobRecord*>> shared_by_id;
    for (const JobRecord& record : records) {
        const size_t bracket = record.id.find('[');
        if (bracket == std::string::npos) by_id[record.id].push_back(&record);
        if (bracket == std::string::npos || record.state != "CANCELLED") continue;
        for (const int index : parse_task_set(record.id.substr(bracket)).value_or(std::vector<int>{}))
            shared_by_id[record.id.substr(0, bracket) + std::to_string(index)].push_back(&record);
    }
    for (StoppedTask& stopped : stopped_list) {
        const Task& task = *stopped.ref.task;
        const JobRecord* attempt = latest_attempt(task, by_id[task.slurm_id]);
        if (attempt == nullptr && stopped.queued == nullptr)
            attempt = latest_attempt(task, shared_by_id[task.slurm_id]);
        if (attempt == nullptr) continue;
        stopped.attempt = *attempt;
        if (numbers_logs)
            stopped.attempt->restarts = stopped.queued != nullptr
                                            ? stopped.queued->restarts
                                            : restarts_before(*attempt, task, by_id[task.slurm_id]);
    }
}

void note_cancelled_arrays(Round& round, const std::vector<StoppedTask>& stopped_list) {
    // Slurm does not say whether scancel named the array or some of its tasks. If nothing ran on
    // after the cancellation, it is taken to be the array.
    struct Ends {
        std::optional<Instant> cancelled;
        Instant otherwise;
    };
    std::map<std::pair<Watch*, std::string_view>, Ends> arrays;
    for (const auto& [ref, queued, attempt] : stopped_list) {
        if (ref.task->number < 0 || (queued == nullptr && !attempt)) continue;
        Ends& ends = arrays[{ref.watch, array_id(ref.task->slurm_id)}];
        const Instant ended = queued != nullptr ? queued->ended : attempt->ended;
        if ((queued != nullptr ? queued->state : attempt->state) == "CANCELLED")
            ends.cancelled = std::max(ends.cancelled.value_or(ended), ended);
        else
            ends.otherwise = std::max(ends.otherwise, ended);
    }
    for (const auto& [array, ends] : arrays) {
        if (!ends.cancelled || ends.otherwise > *ends.cancelled + Seconds(2)) continue;
        Watch& watch = *array.first;
        const bool goes_on =
            std::any_of(watch.tasks.begin(), watch.tasks.end(), [&, id = array.second](const Task& task) {
                const QueuedJob* job = array_id(task.slurm_id) == id ? round.entry(watch, task) : nullptr;
                return job != nullptr && !job->has_ended() && job->state != "COMPLETING";
            });
        if (goes_on) continue;
        round.store.transact([&] {
            for (Task& task : watch.tasks) forbid_retry(round, {&watch, &task}, "its array was cancelled");
        });
    }
}

} // namespace sfit
