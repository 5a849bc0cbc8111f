#include "agent/retry/steps.hpp"

#include "agent/learning/intake.hpp"
#include "agent/output/reasons.hpp"
#include "common/state/retries.hpp"
#include "policy/watch/owner_actions.hpp"

namespace sfit {
namespace {

/// Those that have failed, and are not finished with.
TaskRefs tasks_with_retries(WatchedJobs& jobs) {
    TaskRefs refs = jobs.tasks_in<Watching, Requeueing, Replacing, Resubmitting, Releasing, Away>();
    std::erase_if(
        refs, [](TaskRef ref) { return ref.task->first_failure == Instant{} || ref.task->no_retry.withdraws_retry(); });
    return refs;
}

/// From the history and from the spool, which a poll must not drain once it has loaded its tasks.
Resubmissions submissions_like(const WatchedJobs& jobs, const TaskRefs& refs) {
    Resubmissions like;
    if (refs.empty()) return like;
    Instant since = Instant::max();
    std::set<std::string> names;
    std::set<std::uint64_t> keys;
    for (const TaskRef ref : refs) {
        const SubmissionRecord& record = ref.watch->record;
        since = std::min(since, record.job.submitted - Resubmissions::batch_span);
        names.insert(record.job.identity.name);
        keys.insert({record.job.identity.invocation, record.command});
    }
    const auto add = [&](const SubmissionRecord& record) {
        const bool related = keys.contains(record.job.identity.invocation) || keys.contains(record.command);
        if (related && names.contains(record.job.identity.name) && !record.directory.empty()) like.add(record);
    };
    visit_submissions(jobs.store, since, names, jobs.watches, add);
    std::ranges::for_each(spooled_records(jobs.store.paths()), add);
    return like;
}

} // namespace

std::vector<std::pair<TaskRef, StopReason>> owners_objections(const WatchedJobs& jobs, const TaskRefs& refs) {
    const Resubmissions like = submissions_like(jobs, refs);
    std::map<std::string, bool> gone;
    std::vector<std::pair<TaskRef, StopReason>> forbidden;
    for (const TaskRef ref : refs) {
        const SubmissionRecord& record = ref.watch->record;
        const QueuedJob* job = jobs.entry(ref);
        const std::string& directory = job != nullptr && !job->directory.empty() ? job->directory : record.directory;
        // Slurm would run the job in /tmp, where its relative paths would then lead.
        const bool checked = directory == record.directory && !record.directory_unseen;
        if (checked && !gone.contains(directory)) gone[directory] = is_gone(directory);
        if (const auto id = like.of(*ref.watch, *ref.task))
            forbidden.push_back({ref, {StopReason::submitted_again, *id}});
        else if (original_was_requeued(jobs.queue, *ref.watch, *ref.task))
            forbidden.push_back({ref, {StopReason::requeued_by_owner}});
        else if (checked && gone[directory])
            forbidden.push_back({ref, {StopReason::directory_gone, directory}});
    }
    return forbidden;
}

void note_owner_actions(WatchedJobs& jobs) {
    const auto forbidden = owners_objections(jobs, tasks_with_retries(jobs));
    jobs.store.in_batches(forbidden, [&](const auto& entry) { forbid_retry(jobs, entry.first, entry.second); });
}

void leave_to_owner(WatchedJobs& jobs, TaskRef ref) {
    // A submission that went unanswered may yet make a held job, which the watch must stay open to cancel.
    if (!ref.task->as<Resubmitting>().mark.empty()) ref.task->stand_in.sent = jobs.now();
    ref.task->logs.clear();
    jobs.transition(ref, Watching{}, "you have requeued it yourself, so there is no new job");
}

void withdraw_retries(WatchedJobs& jobs, Cluster& cluster) {
    TaskRefs refs = jobs.tasks_in<Watching, Requeueing, Releasing>();
    std::erase_if(refs, [&](TaskRef ref) {
        return !ref.task->no_retry.withdraws_retry() || !jobs.is_pending(ref) || ref.task->first_failure == Instant{};
    });
    if (refs.empty()) return;
    jobs.queue = cluster.queue();
    std::erase_if(refs, [&](TaskRef ref) { return !jobs.is_pending(ref); });
    const TaskRefs kept = cancel_pending(jobs, cluster, refs);
    // One that is half made is not finished, and stays in the queue for its owner to cancel.
    jobs.store.in_batches(kept, [&](TaskRef ref) {
        if (!ref.task->is<Watching>()) jobs.transition(ref, Failed{{"not retried: " + describe(ref.task->no_retry)}});
    });
    jobs.store.in_batches(refs, [&](TaskRef ref) {
        if (const QueuedJob* job = jobs.entry(ref); job == nullptr || job->state == JobState::cancelled)
            jobs.transition(ref, Failed{{"its retry is withdrawn: " + describe(ref.task->no_retry)}});
    });
}

void publish_retries(WatchedJobs& jobs) {
    TaskRefs refs = tasks_with_retries(jobs);
    std::erase_if(refs, [](TaskRef ref) { return ref.task->attempt == 1; });
    const Resubmissions like = submissions_like(jobs, refs);
    std::map<std::pair<const Watch*, bool>, RetryUnderWay> grouped;
    for (const TaskRef ref : refs) {
        const SubmissionRecord& record = ref.watch->record;
        const bool started = ref.task->is<Away>() || (ref.task->is<Watching>() && !jobs.is_pending(ref));
        RetryUnderWay& retry = grouped[{ref.watch, started}];
        if (retry.tasks.empty())
            retry = {record.job_id, record.job.identity.invocation,
                     like.is_template(record, ref.task->first_failure) ? 0 : record.command, started};
        retry.tasks.push_back(ref.task->number);
    }
    std::vector<RetryUnderWay> retries;
    retries.reserve(grouped.size());
    for (auto& entry : grouped) retries.push_back(std::move(entry.second));
    write_retries(jobs.store.paths(), retries);
}

} // namespace sfit
