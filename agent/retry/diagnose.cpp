#include "agent/retry/steps.hpp"

#include "agent/learning/intake.hpp"
#include "agent/slurm/job_output.hpp"
#include "common/os/system.hpp"
#include "policy/watch/job_updates.hpp"

#include <set>

namespace sfit {
namespace {

/// How long accounting may lag behind the controller while still answering queries.
constexpr Seconds accounting_lag{60};
constexpr Seconds lost_after = Minutes(20);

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

void consult_accounting(Cluster& cluster, const Site& site, std::vector<StoppedTask>& stopped) {
    std::set<std::string> ids;
    for (auto& [ref, queued, attempt] : stopped) {
        ids.emplace(array_id(ref.task->slurm_id));
        if (!site.has_accounting && queued != nullptr) attempt = record_from(*queued, ref.watch->record);
    }
    const bool numbers_logs = site.release >= first_release_naming_attempts;
    if (site.has_accounting)
        match_attempts(stopped, cluster.attempts_of({ids.begin(), ids.end()}, numbers_logs), numbers_logs);
}

/// `since` is the timer of the task's phase.
bool missing_for(WatchedJobs& jobs, TaskRef ref, Instant& since, Seconds time) {
    if (since == Instant{}) {
        since = jobs.now();
        jobs.save(ref);
    }
    return jobs.now() - since >= time;
}

/// The job left the queue while a retry in place was under way; only accounting knows how far that got.
void resolve_lost_requeue(WatchedJobs& jobs, TaskRef ref, const std::optional<JobRecord>& attempt) {
    if (!attempt || attempt->submitted != ref.task->handled_submit || attempt->state == JobState::requeued)
        jobs.transition(ref, Watching{});
    else if (missing_for(jobs, ref, ref.task->as<Requeueing>().missing_since, accounting_lag))
        jobs.transition(ref, Resubmitting{});
}

std::optional<EndedAttempt> diagnose_task(WatchedJobs& jobs, const Site& site, const std::vector<Signature>& signatures,
                                          const StoppedTask& stopped) {
    const auto& [ref, queued, attempt] = stopped;
    Task& task = *ref.task;
    if (task.is<Requeueing>() && queued == nullptr) resolve_lost_requeue(jobs, ref, attempt);
    if (!task.is<Watching>()) return std::nullopt;
    if (queued != nullptr && queued->state == JobState::cancelled) {
        jobs.transition(ref, Cancelled{{fmt::format("attempt {} was cancelled", task.attempt)}});
        return std::nullopt;
    }

    const bool current = attempt && attempt->submitted > task.handled_submit && attempt->state != JobState::requeued &&
                         (queued == nullptr || queued->submitted == attempt->submitted);
    const Words logs = current ? log_paths(ref.watch->record, *attempt) : Words{};
    const Diagnosis diagnosis =
        current ? diagnose(*attempt, read_log_tails(logs), signatures, site.memory) : Diagnosis{};
    if (diagnosis.ending == Ending::unknown) {
        const Seconds patience = site.has_accounting ? lost_after : Seconds(0);
        if (queued == nullptr && missing_for(jobs, ref, task.as<Watching>().missing_since, patience))
            jobs.transition(ref, Forgotten{{"left the queue, and accounting does not say how it ended"}});
        return std::nullopt;
    }
    task.handled_submit = attempt->submitted;
    task.home_logs = logs;
    const Run run =
        run_of_submission(jobs.store, *attempt, diagnosis.run_ending(), ref.watch->record, site, task.limits.memory);
    return EndedAttempt{ref, queued, run, diagnosis, attempt->started != Instant{} && run.ending != Ending::cancelled};
}

} // namespace

void diagnose_stopped_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site,
                            const std::vector<Signature>& signatures, RetryDecider& decider) {
    auto stopped = stopped_tasks(jobs);
    if (stopped.empty()) return;
    // A cancellation must be noted while the queue still shows it, even if accounting is down.
    note_cancelled_arrays(jobs, stopped);
    consult_accounting(cluster, site, stopped);
    note_cancelled_arrays(jobs, stopped);
    jobs.store.transact([&] {
        std::vector<EndedAttempt> attempts;
        for (const StoppedTask& task : stopped) {
            auto ended = diagnose_task(jobs, site, signatures, task);
            if (!ended) continue;
            decider.trips.settle_in_place(task.ref, *task.attempt, ended->diagnosis.ending);
            attempts.push_back(std::move(*ended));
        }
        decider.on_attempts_ended(attempts);
    });
}

} // namespace sfit
