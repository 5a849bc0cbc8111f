#include "agent/resubmitting.hpp"

#include "agent/dependents.hpp"
#include "agent/requeueing.hpp"
#include "agent/watch_table.hpp"
#include "common/error.hpp"
#include "common/spool.hpp"
#include "common/system.hpp"
#include "policy/task_set.hpp"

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
/// are not needed are cancelled while it is held.
Words overrides_for(const SubmissionRecord& record, const SavedJob& saved, const Task& task) {
    Words options{"--hold",
                  "--parsable",
                  "--requeue",
                  "--begin=now",
                  "--dependency=",
                  "--job-name=" + record.job.identity.name,
                  "--comment=" + marked_comment(saved.comment, task.mark)};
    const MemoryLimit memory = memory_option(record, task.limits);
    if (memory.size && !record.fixed.memory)
        options.push_back(fmt::format("--{}={}", option_name(memory.form), format_memory_option(memory.size)));
    if (task.limits.time > Seconds(0) && !record.fixed.time)
        options.push_back("--time=" + format_duration(task.limits.time));
    if (task.cpus > 0) options.push_back(fmt::format("--cpus-per-task={}", task.cpus));
    if (!task.partition.empty()) options.push_back("--partition=" + task.partition);
    return options;
}

std::string obstacle(const SubmissionRecord& record, const std::optional<SavedJob>& saved) {
    if (!saved) return "the controller has forgotten it, and its script was not saved";
    const bool uses_array_id = contains(saved->script.value_or(join(saved->options, " ")), "SLURM_ARRAY_JOB_ID");
    if (!record.array.empty() && uses_array_id)
        return "the controller has forgotten it, and a new job would change its SLURM_ARRAY_JOB_ID";
    return {};
}

void submit(Round& round, TaskRefs refs) {
    const SubmissionRecord& record = refs[0].watch->record;
    std::optional<SavedJob> saved;
    try {
        saved = load_saved_job(round.store.paths(), record.token);
    } catch (const Error& error) {
        return give_up(round, refs, error.what());
    }
    if (const std::string why = obstacle(record, saved); !why.empty()) return give_up(round, refs, why);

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
    const Reply reply = round.cluster.submit(*saved, overrides_for(record, *saved, *refs[0].task));
    if (reply.kind == Reply::done) adopt(round, refs, reply.text, submitted);
    if (reply.kind == Reply::refused) give_up(round, refs, "Slurm refused it: " + reply.text);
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
    return round.cluster.now() - refs[0].task->missing_since >= late_arrival;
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
    Words held;
    for (const TaskRef ref : refs) {
        const QueuedJob* job = round.entry(*ref.watch, *ref.task);
        if (job != nullptr && job->pending() && ref.task->no_retry.empty()) held.push_back(job->id);
    }
    if (!held.empty()) {
        round.store.require_lease();
        if (const Reply reply = round.cluster.release(held); reply.kind != Reply::done)
            throw NoAnswer("scontrol release failed: {}", reply.text);
    }
    if (refs.empty()) return;
    round.store.transact([&] {
        for (const TaskRef ref : refs) {
            ref.task->state = TaskState::watching;
            ref.task->mark.clear();
            round.save(ref);
        }
    });
}

} // namespace

void resubmit_tasks(Round& round) {
    // A paid task must get no more than was reserved for it, so it goes by itself.
    std::map<std::tuple<Watch*, std::string, std::string, int, std::string>, TaskRefs> groups;
    for (const TaskRef ref : round.tasks_in(TaskState::resubmitting))
        groups[{ref.watch, ref.task->mark, ref.task->partition, ref.task->cpus,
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
