#include "agent/retry/steps.hpp"

#include "agent/learning/intake.hpp"
#include "agent/watch/attempt_end.hpp"
#include "common/os/system.hpp"
#include "policy/ending/job_logs.hpp"
#include "policy/watch/job_updates.hpp"
#include "policy/watch/recorded_run.hpp"
#include "policy/watch/retry_rules.hpp"
#include <utility>

namespace sfit {
namespace {

/// How long accounting may lag behind the controller while still answering queries.
constexpr Seconds accounting_lag{60};
constexpr int first_release_with_whole_statuses = 2511;
constexpr Seconds lost_after = Minutes(20);

/// Notes in the task how its progress path and its log look now, for the next attempt.
SegmentSigns signs_of(const SubmissionRecord& record, Task& task, const JobRecord& attempt,
                      const std::optional<Words>& log) {
    const PatternValues values{record.job_id + attempt.id.substr(array_id(attempt.id).size()), attempt.raw_id,
                               record.job.identity.name, attempt.user};
    const auto look_at = [&](const std::string& pattern) {
        return state_of(record.directory, expand_pattern(pattern, values), task.logs.paths);
    };
    // The file server's clock may differ from Slurm's, so it is relied on only where there is no earlier look.
    const auto has_changed = [&](const FileState& state) {
        return state.changed >= attempt.started - std::min(clock_skew, attempt.elapsed / 10);
    };
    SegmentSigns signs{.is_done =
                           !record.resume.done.empty() && look_at(record.resume.done).value_or(FileState{}).exists,
                       .timed_out = attempt.state == JobState::timeout};
    if (!record.resume.progress.empty()) {
        const auto state = look_at(record.resume.progress);
        const std::uint64_t before = std::exchange(task.segments.progress_seen, state ? state->fingerprint : 0);
        signs.progressed = !state || (before != 0 ? state->fingerprint != before : has_changed(*state));
    } else if (const std::uint64_t words = log ? own_words_of(join(*log, "\n")) : 0;
               std::exchange(task.segments.log_seen, words) == words && log) {
        const auto folder = look_at(".");
        signs.repeats = folder && !has_changed(*folder);
    }
    return signs;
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

bool is_undiagnosed(const StoppedTask& stopped) {
    const auto& [ref, queued, attempt, follows_unseen] = stopped;
    return attempt && attempt->submitted > ref.task->handled_submit && attempt->state != JobState::requeued &&
           (queued == nullptr || queued->submitted == attempt->submitted);
}

/// The job left the queue after sfit had asked for it to be cancelled; only accounting knows whether it ran first.
void resolve_lost_cancel(WatchedJobs& jobs, TaskRef ref, const std::optional<JobRecord>& attempt) {
    const bool replaced = ref.task->as<Replacing>().cancel_sent && attempt && attempt->state == JobState::cancelled &&
                          attempt->elapsed == Seconds(0);
    if (replaced) ref.task->handled_submit = attempt->submitted;
    jobs.transition(ref, replaced ? TaskPhase(Resubmitting{}) : Watching{});
}

/// Deals with what Slurm's record alone decides. Returns whether there is an attempt to diagnose.
bool sort_out(WatchedJobs& jobs, const StoppedTask& stopped) {
    const auto& [ref, queued, attempt, follows_unseen] = stopped;
    Task& task = *ref.task;
    if (task.is<Requeueing>() && queued == nullptr) resolve_lost_requeue(jobs, ref, attempt);
    if (task.is<Replacing>() && queued == nullptr) resolve_lost_cancel(jobs, ref, attempt);
    if (task.is<Resubmitting>() && queued == nullptr && is_undiagnosed(stopped) && attempt->elapsed > Seconds(0))
        leave_to_owner(jobs, ref);
    if (!task.is<Watching>() || (queued != nullptr && !queued->has_ended())) return false;
    if (queued == nullptr && !attempt && jobs.vanished.contains(&task)) {
        jobs.transition(ref, Cancelled{});
        return false;
    }
    if (queued == nullptr || queued->state != JobState::cancelled) return true;
    task.last_end = queued->ended;
    if (task.no_retry.withdraws_retry() && task.no_retry.kind != StopReason::array_cancelled && queued->never_ran())
        end_withdrawn(jobs, ref);
    else
        jobs.transition(ref, Cancelled{});
    return false;
}

std::optional<EndedAttempt> diagnose_task(WatchedJobs& jobs, const Site& site, const LogReader& signatures,
                                          LogFinder& finder, const StoppedTask& stopped) {
    const auto& [ref, queued, attempt, follows_unseen] = stopped;
    if (!is_undiagnosed(stopped)) return std::nullopt;
    Task& task = *ref.task;
    const SubmissionRecord& record = ref.watch->record;
    const AttemptLogs logs = finder.logs_of(stopped);
    JobRecord judged = *attempt;
    // An older sacct gives 72 and 200 alike, but the queue tells them apart.
    ScriptHints hints = record.hints;
    if (queued != nullptr || site.release >= first_release_with_whole_statuses)
        std::erase_if(hints.retry_on, [job = queued, own = attempt->exit_code](int status) {
            return status != (job != nullptr ? job->wait_status >> 8 : own);
        });
    // A job that sfit cut short is owed its own request, however idle it was until then.
    if (record.cut && attempt->limits.time < record.job.request.time)
        for (StepRecord& step : judged.steps) step.sampled_cpu_time.reset();
    // An attempt is judged once: its log may have been changed or moved since.
    const bool was_judged = task.last && task.last.submitted == attempt->submitted;
    Diagnosis diagnosis = was_judged ? task.last : diagnose_attempt(jobs, ref, judged, hints, logs, signatures, site);
    if (!diagnosis) return std::nullopt;
    if (queued != nullptr && diagnosis.kind == Diagnosis::unexplained) diagnosis.status = queued->wait_status >> 8;

    task.handled_submit = attempt->submitted;
    task.logs = logs;
    if (task.target.empty()) task.shape.cpus = attempt->requested_cpus;
    if (task.target.empty()) task.shape.nodes = attempt->requested_nodes;
    task.waits = {};
    task.nodes = attempt->node_list;
    task.last_end = attempt->ended;
    Run run = run_of_submission(jobs.store, *attempt, diagnosis.run_ending(), record, site, task.limits.memory);
    run.projected = diagnosis.need;
    EndedAttempt ended{ref, queued, run, diagnosis, attempt->started != Instant{} && run.ending != Ending::cancelled};
    if (hints.resumes && (diagnosis.ending == Ending::segment || diagnosis.kind == Diagnosis::listed_status))
        ended.signs = signs_of(record, task, *attempt, logs.texts);
    complete_diagnosis(ended, site);
    if (ended.diagnosis.retryable && task.first_failure == Instant{})
        task.first_failure = by_wrappers_clock(record, task, *attempt);
    return ended;
}

} // namespace

void consult_accounting(Cluster& cluster, const Site& site, std::vector<StoppedTask>& stopped) {
    std::set<std::string> ids;
    for (auto& [ref, queued, attempt, follows_unseen] : stopped) {
        ids.emplace(array_id(ref.task->slurm_id));
        if (!site.has_accounting && queued != nullptr && queued->has_ended())
            attempt = record_of(*queued, user_name(), limits_of(ref.watch->record, *queued));
    }
    const bool numbers_logs = site.release >= first_release_naming_attempts;
    if (site.has_accounting)
        match_attempts(stopped, cluster.attempts_of({ids.begin(), ids.end()}, numbers_logs), numbers_logs);
}

std::optional<EndedAttempt> diagnose_again(WatchedJobs& jobs, const Site& site, const LogReader& signatures,
                                           LogFinder& finder, const StoppedTask& stopped) {
    if (stopped.attempt) stopped.ref.task->handled_submit = stopped.attempt->submitted - Seconds(1);
    return diagnose_task(jobs, site, signatures, finder, stopped);
}

void diagnose_stopped_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site, const LogReader& signatures,
                            RetryDecider& decider) {
    auto stopped = stopped_tasks(jobs);
    if (stopped.empty()) return;
    // A cancellation must be noted while the queue still shows it, even if accounting is down.
    note_cancelled_arrays(jobs, stopped);
    consult_accounting(cluster, site, stopped);
    note_cancelled_arrays(jobs, stopped);
    std::vector<const StoppedTask*> due;
    jobs.store.in_batches(stopped, [&](const StoppedTask& task) {
        if (sort_out(jobs, task)) due.push_back(&task);
    });
    if (due.empty()) return;

    LogFinder finder(jobs, cluster, site, std::ranges::any_of(due, [](const StoppedTask* task) {
                         return task->queued != nullptr &&
                                (task->queued->state != JobState::completed || task->ref.watch->record.hints.resumes ||
                                 has_fixed_log(task->ref.watch->record));
                     }));
    std::vector<EndedAttempt> attempts;
    TaskRefs missing;
    for (const StoppedTask* task : due) {
        if (auto ended = diagnose_task(jobs, site, signatures, finder, *task)) {
            decider.trips.settle_in_place(task->ref, *task->attempt, ended->diagnosis.ending);
            attempts.push_back(std::move(*ended));
        } else if (task->queued == nullptr) {
            missing.push_back(task->ref);
        }
    }
    TaskRefs unfinished;
    TaskRefs failed;
    for (const EndedAttempt& attempt : attempts) {
        if (attempt.diagnosis.ending != Ending::completed) unfinished.push_back(attempt.ref);
        if (attempt.diagnosis.retryable && !attempt.ref.task->no_retry) failed.push_back(attempt.ref);
    }
    note_shapes(jobs, cluster, site, finder.details(), unfinished);
    const Objections objections = owners_objections(jobs, cluster, failed);
    if (site.has_accounting)
        for (const auto& [ref, reason] : handled_failures(jobs, cluster, failed)) ref.task->no_retry = reason;
    for (const auto& [ref, reason] : objections.forbidden) ref.task->no_retry = reason;
    decider.on_attempts_ended(attempts);
    jobs.store.in_batches(objections.doubts, [&](const auto& doubt) {
        if (const TaskRef ref = doubt.first; !ref.task->ended())
            jobs.tell(ref,
                      fmt::format("job {} has the same command, but perhaps not the same work, so both run unless you "
                                  "run `sfit forget {}`",
                                  doubt.second, ref.watch->record.job_id));
    });
    jobs.store.in_batches(missing, [&](TaskRef ref) {
        if (missing_for(jobs, ref, ref.task->as<Watching>().missing_since,
                        site.has_accounting ? lost_after : Seconds(0)))
            jobs.transition(ref, Forgotten{{{StopReason::untraced}}});
    });
}

} // namespace sfit
