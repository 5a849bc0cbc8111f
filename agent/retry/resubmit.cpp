#include "agent/retry/resubmit.hpp"

#include "agent/retry/dependents.hpp"
#include "agent/retry/requeue.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/pending_reason.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

void give_up(Round& round, const TaskRefs& refs, const std::string& why) {
    round.store.transact([&] {
        for (const TaskRef ref : refs) round.conclude(ref, TaskState::failed, "not retried: " + why);
    });
}

void adopt(Round& round, const TaskRefs& refs, const std::string& job_id, Instant submitted) {
    round.store.transact([&] {
        add_successor(round.store, refs[0].watch->record.token, job_id, submitted);
        for (const TaskRef ref : refs) {
            Task& task = *ref.task;
            task.slurm_id = task.number < 0 ? job_id : fmt::format("{}_{}", job_id, task.number);
            task.state = TaskState::releasing;
            task.first_submit = submitted;
            task.seen = false;
            task.handled_submit = task.missing_since = {};
            round.save(ref);
            round.tell(ref, "submitted again as job " + task.slurm_id);
        }
        publish_successors(round.store.paths(), *refs[0].watch);
    });
}

/// An array goes in whole, so that its tasks see the same COUNT, MIN and MAX as before; those that
/// are not needed are cancelled while it is held. Where a job cannot be held, only the needed ones go in.
Words overrides_for(const SubmissionRecord& record, const SavedJob& saved, const TaskRefs& refs) {
    const Task& task = *refs[0].task;
    Words options{"--parsable",
                  "--requeue",
                  "--begin=now",
                  "--dependency=",
                  "--job-name=" + record.job.identity.name,
                  "--comment=" + marked_comment(saved.comment, task.mark)};
    std::vector<int> numbers;
    for (const TaskRef ref : refs) numbers.push_back(ref.task->number);
    const size_t throttle = std::min(record.array.find('%'), record.array.size());
    if (!task.cannot_hold)
        options.insert(options.begin(), "--hold");
    else if (task.number >= 0)
        options.push_back("--array=" + format_task_set(numbers) + record.array.substr(throttle));
    if (record.expedited) std::erase(options, "--requeue");
    const MemoryLimit memory = record.memory_option(task.limits);
    if (memory.size && !record.fixed.memory)
        options.push_back(fmt::format("--{}={}", option_name(memory.form), format_memory_option(memory.size)));
    if (task.limits.time > Seconds(0) && !record.fixed.time)
        options.push_back("--time=" + format_duration(task.limits.time));
    if (task.cpus > 0) options.push_back(fmt::format("--cpus-per-task={}", task.cpus));
    if (!task.partition.empty()) options.push_back("--partition=" + task.partition);
    return options;
}

std::string obstacle(const SubmissionRecord& record, const std::optional<SavedJob>& saved, const Task& task) {
    if (!saved) return "it would have to be a new job, and its script was not saved";
    const std::string script = saved->script.value_or(join(saved->options, " "));
    Words changing{"SLURM_ARRAY_JOB_ID"};
    if (task.cannot_hold)
        changing.insert(changing.end(), {"SLURM_ARRAY_TASK_COUNT", "SLURM_ARRAY_TASK_MIN", "SLURM_ARRAY_TASK_MAX"});
    for (const std::string& name : changing)
        if (!record.array.empty() && contains(script, name))
            return "it would have to be a new job, which would change its " + name;
    return {};
}

/// Slurm may have refused only the size of the boost, so the next poll tries a smaller one.
void take_refusal(Round& round, const TaskRefs& refs, const std::string& complaint) {
    const SubmissionRecord& record = refs[0].watch->record;
    Demand demand = record.demand(refs[0].task->limits);
    if (!refs[0].task->partition.empty()) demand.placement.partitions = refs[0].task->partition;
    PerResource<Bounds> bounds = ceilings_for(round.site, demand).bounds;
    round.store.transact([&] {
        for (const TaskRef ref : refs) {
            Task& task = *ref.task;
            // A filter that would have routed a smaller job is not bound by this partition.
            for (const Resource resource : all_resources)
                if (round.site.has_filter && bounds[resource].ceiling <= task.outgrown[resource])
                    bounds[resource].ceiling = task.limits[resource];
            const auto lower =
                contains(complaint, "MaxSubmit") ? std::nullopt : step_down(task.limits, task.outgrown, bounds);
            if (!lower) {
                give_up(round, {ref}, "Slurm refused it: " + complaint);
                continue;
            }
            task.limits = *lower;
            task.mark.clear();
            round.save(ref);
            round.tell(ref,
                       fmt::format("Slurm refused it ({}), so it gets {}", complaint, describe_limits(record, *lower)));
        }
    });
}

/// A new job is submitted only once the old one is seen to be cancelled before it ran.
void cancel_replaced_jobs(Round& round) {
    const TaskRefs refs = round.tasks_in(TaskState::replacing);
    if (refs.empty()) return;
    round.read_queue();
    Words pending;
    for (const TaskRef ref : refs)
        if (const QueuedJob* job = round.entry(*ref.watch, *ref.task); job != nullptr && job->pending())
            pending.push_back(job->id);
    if (!pending.empty()) {
        round.store.require_lease();
        if (const Reply reply = round.cluster.cancel(pending); reply.kind != Reply::done)
            throw NoAnswer("scancel failed: {}", reply.text);
        round.read_queue();
    }
    round.store.transact([&] {
        for (const TaskRef ref : refs) {
            const QueuedJob* job = round.entry(*ref.watch, *ref.task);
            if (job != nullptr && job->pending()) continue;
            const bool never_ran = job != nullptr && job->state == "CANCELLED" && job->started >= job->ended;
            ref.task->state = never_ran ? TaskState::resubmitting : TaskState::watching;
            ref.task->mark.clear();
            ref.task->held = false;
            ref.task->blocked = {};
            round.save(ref);
        }
    });
}

void submit(Round& round, TaskRefs refs) {
    const SubmissionRecord& record = refs[0].watch->record;
    std::optional<SavedJob> saved;
    try {
        saved = load_saved_job(round.store.paths(), record.token);
    } catch (const Error& error) {
        return give_up(round, refs, error.what());
    }
    if (const std::string why = obstacle(record, saved, *refs[0].task); !why.empty()) return give_up(round, refs, why);

    // The tasks share one submission, and so the largest of their limits.
    Resources limits;
    for (const TaskRef ref : refs)
        limits = {std::max(limits.time, ref.task->limits.time), std::max(limits.memory, ref.task->limits.memory)};
    const std::string mark = fmt::format("{}.{}", record.token, random_token().substr(0, 8));
    round.store.transact([&] {
        std::erase_if(refs, [&](TaskRef ref) { return !keep_logs(round, ref); });
        for (const TaskRef ref : refs) {
            ref.task->limits = limits;
            ref.task->mark = mark;
            ref.task->missing_since = {};
            round.save(ref);
        }
    });
    if (refs.empty()) return;
    const Instant submitted = round.cluster.now();
    const Reply reply = round.cluster.submit(*saved, overrides_for(record, *saved, refs));
    if (reply.kind == Reply::done) adopt(round, refs, reply.text, submitted);
    if (reply.kind == Reply::refused) take_refusal(round, refs, reply.text);
    round.eventful = true;
}

/// Looks for the job that an earlier, unanswered submission may have made. Returns whether to submit again.
bool settle_doubt(Round& round, const TaskRefs& refs) {
    const std::string mark = comment_mark(refs[0].task->mark);
    for (const auto& [id, job] : round.queue) {
        if (!contains(job.comment, mark)) continue;
        adopt(round, refs, std::string(array_id(id)), job.submitted);
        return false;
    }
    round.store.transact([&] {
        for (const TaskRef ref : refs) {
            if (ref.task->missing_since == Instant{}) ref.task->missing_since = round.cluster.now();
            round.save(ref);
        }
    });
    if (round.cluster.now() - refs[0].task->missing_since < late_arrival) return false;
    // A job that was not held may have run, and been forgotten.
    if (refs[0].task->cannot_hold) give_up(round, refs, "Slurm did not say whether it took the new job");
    return !refs[0].task->cannot_hold;
}

/// Jobs with our mark that no task wants: late arrivals, stand-ins, and the spare tasks of a new array.
Words unwanted_jobs(const Round& round) {
    std::set<std::string_view> wanted;
    std::set<std::string_view> tokens;
    std::set<std::string_view> awaited_marks;
    for (const Watch& watch : round.watches) {
        tokens.insert(watch.record.token);
        for (const Task& task : watch.tasks) {
            if (task.state != TaskState::releasing || task.no_retry.empty()) wanted.insert(task.slurm_id);
            if (task.needs_stand_in()) wanted.insert(task.stand_in);
            if (task.state == TaskState::resubmitting) awaited_marks.insert(task.mark);
        }
    }
    Words unwanted;
    for (const auto& [id, job] : round.queue) {
        const std::string_view mark = mark_in(job.comment);
        const bool of_a_retry = contains(mark, ".") && tokens.contains(mark.substr(0, mark.find('.')));
        if (of_a_retry && job.pending() && job.reason == "JobHeldUser" && !wanted.contains(id) &&
            !awaited_marks.contains(mark))
            unwanted.push_back(id);
    }
    return unwanted;
}

void release_new_jobs(Round& round) {
    const TaskRefs refs = round.tasks_in(TaskState::releasing);
    if (!refs.empty()) round.read_queue();
    if (const Words unwanted = unwanted_jobs(round); !unwanted.empty()) {
        round.store.require_lease();
        if (const Reply reply = round.cluster.cancel(unwanted); reply.kind != Reply::done)
            throw NoAnswer("scancel failed: {}", reply.text);
    }
    TaskRefs held;
    for (const TaskRef ref : refs) {
        const QueuedJob* job = round.entry(*ref.watch, *ref.task);
        if (job != nullptr && job->pending() && ref.task->no_retry.empty() && !ref.task->cannot_hold)
            held.push_back(ref);
    }
    release_or_replace(round, held);
    if (refs.empty()) return;
    round.store.transact([&] {
        for (const TaskRef ref : refs) {
            if (ref.task->state != TaskState::releasing) continue;
            ref.task->state = TaskState::watching;
            ref.task->mark.clear();
            round.save(ref);
        }
    });
}

} // namespace

void resubmit_tasks(Round& round) {
    cancel_replaced_jobs(round);
    // A paid task must get no more than was reserved for it, so it goes by itself.
    std::map<std::tuple<Watch*, std::string, std::string, int, bool, std::string>, TaskRefs> groups;
    for (const TaskRef ref : round.tasks_in(TaskState::resubmitting))
        groups[{ref.watch, ref.task->mark, ref.task->partition, ref.task->cpus, ref.task->cannot_hold,
                ref.task->target.empty() ? "" : ref.task->trip}]
            .push_back(ref);
    for (auto& [key, refs] : groups) {
        if (!refs[0].task->mark.empty() && !settle_doubt(round, refs)) continue;
        for (const TaskRef ref : refs)
            if (!ref.task->no_retry.empty()) give_up(round, {ref}, ref.task->no_retry);
        std::erase_if(refs, [](TaskRef ref) { return ref.task->concluded(); });
        if (!refs.empty()) submit(round, refs);
    }
    release_new_jobs(round);
}

} // namespace sfit
