#include "agent/retry/diagnose.hpp"

#include "agent/learning/intake.hpp"
#include "agent/migration/trip_end.hpp"
#include "agent/retry/decide.hpp"
#include "agent/retry/observe.hpp"
#include "agent/slurm/job_output.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

/// How long accounting may lag behind the controller while still answering queries.
constexpr Seconds accounting_lag{60};
constexpr Seconds lost_after = Minutes(20);

bool missing_for(Round& round, TaskRef ref, Seconds time) {
    if (ref.task->missing_since == Instant{}) {
        ref.task->missing_since = round.cluster.now();
        round.save(ref);
    }
    return round.cluster.now() - ref.task->missing_since >= time;
}

/// The job left the queue while a retry in place was under way; only accounting knows how far that got.
void review_lost_requeue(Round& round, const StoppedTask& stopped) {
    Task& task = *stopped.ref.task;
    const auto& attempt = stopped.attempt;
    const bool untouched = attempt && attempt->submitted == task.handled_submit && attempt->state != "REQUEUED";
    if (untouched && !missing_for(round, stopped.ref, accounting_lag)) return;
    task.state = untouched ? TaskState::resubmitting : TaskState::watching;
    task.missing_since = {};
    round.save(stopped.ref);
}

std::optional<Failure> review(Round& round, const StoppedTask& stopped) {
    const auto& [ref, queued, attempt] = stopped;
    Task& task = *ref.task;
    if (task.state == TaskState::requeueing) {
        if (queued == nullptr) review_lost_requeue(round, stopped);
        if (task.state != TaskState::watching) return std::nullopt;
    }
    if (queued != nullptr && queued->state == "CANCELLED") {
        round.conclude(ref, TaskState::cancelled, fmt::format("attempt {} was cancelled", task.attempt));
        return std::nullopt;
    }

    const bool current = attempt && attempt->submitted > task.handled_submit && attempt->state != "REQUEUED" &&
                         (queued == nullptr || queued->submitted == attempt->submitted);
    const Words logs = current ? log_paths(ref.watch->record, *attempt) : Words{};
    const Diagnosis diagnosis =
        current ? diagnose(*attempt, read_log_tails(logs), round.tools.signatures, round.site.memory) : Diagnosis{};
    if (diagnosis.ending == Ending::unknown) {
        if (queued == nullptr && missing_for(round, ref, round.site.has_accounting ? lost_after : Seconds(0)))
            round.conclude(ref, TaskState::forgotten, "left the queue, and accounting does not say how it ended");
        return std::nullopt;
    }

    const SubmissionRecord& record = ref.watch->record;
    const Run run =
        run_of_submission(round.store, *attempt, diagnosis.run_ending(), record, round.site, task.limits.memory);
    if (attempt->started != Instant{} && run.ending != Ending::cancelled)
        round.learned |= store_run(round.store, run, {.token = record.token, .diagnosed = true});
    settle_in_place(round, ref, *attempt, diagnosis.ending);
    const std::string ending =
        fmt::format("attempt {} {}, after {}", task.attempt, diagnosis.summary, format_duration(run.elapsed));
    task.limits = run.granted;
    task.step_killed = diagnosis.ending == Ending::completed && diagnosis.step_ending;
    if (diagnosis.ending == Ending::completed || diagnosis.ending == Ending::cancelled) {
        round.conclude(ref, diagnosis.ending == Ending::completed ? TaskState::completed : TaskState::cancelled,
                       diagnosis.advice.empty() ? ending : ending + "; " + diagnosis.advice);
        return std::nullopt;
    }
    round.tell(ref, fmt::format("{}\n{}", ending, join(diagnosis.evidence, "\n")));
    task.handled_submit = attempt->submitted;
    task.missing_since = {};
    task.home_logs = logs;
    if (!record.appends_to_log) task.logs = logs;
    return Failure{ref, queued, run, diagnosis};
}

} // namespace

void review_endings(Round& round) {
    auto stopped_list = stopped_tasks(round);
    if (stopped_list.empty()) return;
    // A cancellation must be noted while the queue still shows it, even if accounting is down.
    note_cancelled_arrays(round, stopped_list);
    consult_accounting(round, stopped_list);
    note_cancelled_arrays(round, stopped_list);
    round.store.transact([&] {
        std::vector<Failure> failures;
        for (const StoppedTask& stopped : stopped_list)
            if (auto failure = review(round, stopped)) failures.push_back(std::move(*failure));
        decide_failures(round, failures);
    });
}

} // namespace sfit
