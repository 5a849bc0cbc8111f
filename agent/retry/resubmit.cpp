#include "agent/retry/steps.hpp"

#include "agent/output/reasons.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/retry_rules.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

void give_up(WatchedJobs& jobs, const TaskRefs& refs, const std::string& why) {
    jobs.store.transact([&] {
        for (const TaskRef ref : refs) jobs.transition(ref, Failed{{"not retried: " + why}});
    });
}

void adopt(WatchedJobs& jobs, const TaskRefs& refs, const std::string& job_id, Instant submitted) {
    jobs.store.transact([&] {
        add_successor(jobs.store, refs[0].watch->record.token, job_id, submitted);
        for (const TaskRef ref : refs) {
            Task& task = *ref.task;
            task.slurm_id = task.number < 0 ? job_id : fmt::format("{}_{}", job_id, task.number);
            task.first_submit = submitted;
            task.seen = false;
            task.handled_submit = {};
            jobs.transition(ref, Releasing{}, "submitted again as job " + task.slurm_id);
        }
        publish_successors(jobs.store.paths(), *refs[0].watch);
    });
}

/// An array goes in whole, so that its tasks see the same COUNT, MIN and MAX as before; those that
/// are not needed are cancelled while it is held. Where a job cannot be held, only the needed ones go in.
Words overrides_for(const SubmissionRecord& record, const SavedJob& saved, const TaskRefs& refs) {
    Task& task = *refs[0].task;
    Words options{"--parsable",
                  "--requeue",
                  "--begin=now",
                  "--dependency=",
                  "--job-name=" + record.job.identity.name,
                  "--comment=" + marked_comment(saved.comment, task.as<Resubmitting>().mark)};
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

void take_refusal(WatchedJobs& jobs, const Site& site, const TaskRefs& refs, const std::string& complaint) {
    const SubmissionRecord& record = refs[0].watch->record;
    jobs.store.transact([&] {
        for (const TaskRef ref : refs) {
            const auto lower =
                contains(complaint, "MaxSubmit") ? std::nullopt : limits_after_refusal(record, *ref.task, site);
            if (!lower) {
                give_up(jobs, {ref}, "Slurm refused it: " + complaint);
                continue;
            }
            ref.task->limits = *lower;
            ref.task->as<Resubmitting>() = {};
            jobs.save(ref,
                      fmt::format("Slurm refused it ({}), so it gets {}", complaint, describe_limits(record, *lower)));
        }
    });
}

/// A new job is submitted only once the old one is seen to be cancelled before it ran. An array's task that
/// never started has no record of its own, so cancelling makes it vanish from the queue.
void cancel_replaced_jobs(WatchedJobs& jobs, Cluster& cluster) {
    const TaskRefs refs = jobs.tasks_in<Replacing>();
    if (refs.empty()) return;
    jobs.queue = cluster.queue();
    TaskRefs pending = refs;
    std::erase_if(pending, [&](TaskRef ref) { return !jobs.is_pending(ref); });
    const Words pending_ids = slurm_ids(pending);
    cluster.cancel_or_throw(pending_ids);
    if (!pending.empty()) jobs.queue = cluster.queue();
    jobs.store.transact([&] {
        for (const TaskRef ref : refs) {
            const QueuedJob* job = jobs.entry(ref);
            const bool never_ran = job != nullptr ? job->state == JobState::cancelled && job->started >= job->ended
                                                  : holds(pending_ids, ref.task->slurm_id);
            if (!jobs.is_pending(ref)) jobs.transition(ref, never_ran ? TaskPhase(Resubmitting{}) : Watching{});
        }
    });
}

void submit(WatchedJobs& jobs, Cluster& cluster, const Site& site, TaskRefs refs) {
    const SubmissionRecord& record = refs[0].watch->record;
    std::optional<SavedJob> saved;
    try {
        saved = load_saved_job(jobs.store.paths(), record.token);
    } catch (const Error& error) {
        return give_up(jobs, refs, error.what());
    }
    if (const std::string why = obstacle(record, saved, *refs[0].task); !why.empty()) return give_up(jobs, refs, why);

    // The tasks share one submission, and so the largest of their limits.
    Resources limits;
    for (const TaskRef ref : refs)
        limits = {std::max(limits.time, ref.task->limits.time), std::max(limits.memory, ref.task->limits.memory)};
    const std::string mark = fmt::format("{}.{}", record.token, random_token().substr(0, 8));
    jobs.store.transact([&] {
        std::erase_if(refs, [&](TaskRef ref) { return !keep_logs(jobs, ref); });
        for (const TaskRef ref : refs) {
            ref.task->limits = limits;
            ref.task->as<Resubmitting>() = {mark};
            jobs.save(ref);
        }
    });
    if (refs.empty()) return;
    const Instant submitted = jobs.now();
    const Reply reply = cluster.submit(*saved, overrides_for(record, *saved, refs));
    if (reply.kind == Reply::done) adopt(jobs, refs, reply.text, submitted);
    if (reply.kind == Reply::refused) take_refusal(jobs, site, refs, reply.text);
    jobs.eventful = true;
}

/// Looks for the job that an earlier, unanswered submission may have made. Returns whether to submit again.
bool settle_doubt(WatchedJobs& jobs, const TaskRefs& refs) {
    const Resubmitting& first = refs[0].task->as<Resubmitting>();
    if (const QueuedJob* job = marked_job(jobs.queue, first.mark)) {
        adopt(jobs, refs, std::string(array_id(job->id)), job->submitted);
        return false;
    }
    jobs.store.transact([&] {
        for (const TaskRef ref : refs) {
            if (Instant& since = ref.task->as<Resubmitting>().missing_since; since == Instant{}) since = jobs.now();
            jobs.save(ref);
        }
    });
    if (jobs.now() - first.missing_since < late_arrival) return false;
    // A job that was not held may have run, and been forgotten.
    if (refs[0].task->cannot_hold) give_up(jobs, refs, "Slurm did not say whether it took the new job");
    return !refs[0].task->cannot_hold;
}

/// Jobs with our mark that no task wants: late arrivals, stand-ins, and the spare tasks of a new array.
Words unwanted_jobs(const WatchedJobs& jobs) {
    std::set<std::string_view> wanted;
    std::set<std::string_view> tokens;
    std::set<std::string_view> awaited_marks;
    for (const Watch& watch : jobs.watches) {
        tokens.insert(watch.record.token);
        for (const Task& task : watch.tasks) {
            if (!task.is<Releasing>() || !task.no_retry) wanted.insert(task.slurm_id);
            if (task.needs_stand_in()) wanted.insert(task.stand_in.id);
            if (task.is<Resubmitting>()) awaited_marks.insert(std::get<Resubmitting>(task.phase).mark);
        }
    }
    Words unwanted;
    for (const auto& [id, job] : jobs.queue) {
        const std::string_view mark = mark_in(job.comment);
        const bool of_a_retry = contains(mark, ".") && tokens.contains(mark.substr(0, mark.find('.')));
        if (of_a_retry && job.pending() && job.reason == "JobHeldUser" && !wanted.contains(id) &&
            !awaited_marks.contains(mark))
            unwanted.push_back(id);
    }
    return unwanted;
}

void release_new_jobs(WatchedJobs& jobs, Cluster& cluster) {
    const TaskRefs refs = jobs.tasks_in<Releasing>();
    if (!refs.empty()) jobs.queue = cluster.queue();
    cluster.cancel_or_throw(unwanted_jobs(jobs));
    if (refs.empty()) return;
    TaskRefs held = refs;
    std::erase_if(held,
                  [&](TaskRef ref) { return !jobs.is_pending(ref) || ref.task->no_retry || ref.task->cannot_hold; });
    release_or_replace(jobs, cluster, held);
    jobs.store.transact([&] {
        for (const TaskRef ref : jobs.tasks_in<Releasing>()) jobs.transition(ref, Watching{});
    });
}

} // namespace

void resubmit_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    cancel_replaced_jobs(jobs, cluster);
    // A paid task must get no more than was reserved for it, so it goes by itself.
    std::map<std::tuple<Watch*, std::string, std::string, int, bool, std::string>, TaskRefs> groups;
    for (const TaskRef ref : jobs.tasks_in<Resubmitting>())
        groups[{ref.watch, ref.task->as<Resubmitting>().mark, ref.task->partition, ref.task->cpus,
                ref.task->cannot_hold, ref.task->target.empty() ? "" : ref.task->trip}]
            .push_back(ref);
    for (auto& [key, refs] : groups) {
        if (!refs[0].task->as<Resubmitting>().mark.empty() && !settle_doubt(jobs, refs)) continue;
        for (const TaskRef ref : refs)
            if (ref.task->no_retry) give_up(jobs, {ref}, describe(ref.task->no_retry));
        std::erase_if(refs, [](TaskRef ref) { return ref.task->ended(); });
        if (!refs.empty()) submit(jobs, cluster, site, refs);
    }
    release_new_jobs(jobs, cluster);
}

} // namespace sfit
