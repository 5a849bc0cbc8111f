#include "agent/verdict.hpp"

#include "agent/run_table.hpp"
#include "policy/task_set.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sfit {
namespace {

/// A failure that sat unseen for this long is no longer one that its owner expects to see rerun.
constexpr std::chrono::days too_old{7};

/// The id of a later submission by which the user has run this task again by hand.
std::optional<std::string> rerun_by_hand(Store& store, const Failure& failure) {
    const SubmissionRecord& record = failure.ref.watch->record;
    Query later =
        store.database().query("SELECT record FROM submissions WHERE submitted > ? AND name = ? AND token != ?",
                               failure.run.ended, record.job.identity.name, record.token);
    while (later.next()) {
        const auto other = decode<SubmissionRecord>(later.text());
        if (other.job.identity.invocation != record.job.identity.invocation) continue;
        const auto tasks = parse_task_set(other.array).value_or(std::vector{-1});
        if (std::binary_search(tasks.begin(), tasks.end(), failure.ref.task->number)) return other.job_id;
    }
    return std::nullopt;
}

/// Why the job must not be retried, whatever a retry would cost.
std::string obstacle(Round& round, const Failure& failure) {
    if (!failure.diagnosis.retryable)
        return failure.diagnosis.advice.empty() ? "more resources would not help" : failure.diagnosis.advice;
    if (!failure.ref.task->no_retry.empty()) return failure.ref.task->no_retry;
    if (failure.queued != nullptr && !failure.queued->requeueable) return "it is marked as not to be requeued";
    if (round.cluster.now() - failure.run.ended > too_old) return "it failed more than a week ago";
    if (const auto id = rerun_by_hand(round.store, failure))
        return fmt::format("you have submitted it again, as job {}", *id);
    return {};
}

Predicament predicament_of(const Round& round, const Failure& failure) {
    const SubmissionRecord& record = failure.ref.watch->record;
    Placement placement = record.placement;
    // A requeued job may start in any of its partitions again.
    if (!contains(placement.partitions, ",")) placement.partitions = failure.run.job.partition;
    if (failure.queued != nullptr && failure.queued->qos != "(null)") placement.qos = failure.queued->qos;
    const Mebibytes size = failure.run.granted.memory / std::max(1, placement.units(record.memory_form));
    Predicament predicament{.failed = failure.run,
                            .retry_core_hours = failure.ref.task->retry_core_hours,
                            .bounds = ceilings_for(round.site, placement, {record.memory_form, size}).bounds,
                            .caps = record.caps};
    predicament.failed.attempt = failure.ref.task->attempt;
    for (const Resource resource : all_resources) predicament.bounds[resource].fixed = record.fixed[resource];
    return predicament;
}

void claim(Round& round, const Failure& failure, const Resources& limits) {
    const SubmissionRecord& record = failure.ref.watch->record;
    Task& task = *failure.ref.task;
    // scontrol cannot be relied on to change --mem-per-gpu.
    const bool in_place =
        failure.queued != nullptr && (record.memory_form != MemoryForm::per_gpu || limits.memory == task.limits.memory);
    task.state = in_place ? TaskState::requeueing : TaskState::resubmitting;
    task.attempt += 1;
    task.limits = limits;
    task.retry_core_hours += failure.run.job.cpus * limits[Resource::time] / 3600;
    task.update_answered = false;
    round.save(failure.ref);
    round.tell(failure.ref, fmt::format("attempt {} gets {}", task.attempt, describe_limits(record, limits)));
}

} // namespace

void decide_failures(Round& round, const std::vector<Failure>& failures) {
    std::optional<History> history;
    for (const Failure& failure : failures) {
        Decision decision{.reason = obstacle(round, failure)};
        if (decision.reason.empty()) {
            if (!history) history = load_history(round.store);
            decision = decide_recovery(round.tools.model, *history, predicament_of(round, failure));
        }
        if (decision.limits)
            claim(round, failure, *decision.limits);
        else
            round.conclude(failure.ref, TaskState::failed,
                           fmt::format("{}; not retried: {}", failure.diagnosis.summary, decision.reason));
    }
}

} // namespace sfit
