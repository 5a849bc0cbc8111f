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
    const Task& task = *failure.ref.task;
    Placement placement = record.placement;
    if (failure.queued != nullptr && failure.queued->qos != "(null)") placement.qos = failure.queued->qos;
    const MemoryLimit memory = memory_option(record, failure.run.granted);
    Predicament predicament{.failed = failure.run, .retry_core_hours = task.retry_core_hours, .caps = record.caps};
    predicament.failed.attempt = task.attempt;

    // A requeued job may start in any of its partitions again.
    const bool has_several = task.partition.empty() && contains(placement.partitions, ",");
    Words partitions{has_several ? placement.partitions : failure.run.job.partition};
    std::copy_if(record.caps.partitions.begin(), record.caps.partitions.end(), std::back_inserter(partitions),
                 [&](const auto& name) { return name != partitions[0]; });
    for (const std::string& partition : partitions) {
        placement.partitions = partition;
        if (!predicament.venues.empty() && partitions_of(round.site, placement).empty()) continue;
        const Ceilings ceilings = ceilings_for(round.site, placement, memory);
        Venue& venue = predicament.venues.emplace_back(Venue{partition, ceilings.bounds, ceilings.cpus});
        for (const Resource resource : all_resources) venue.bounds[resource].fixed = record.fixed[resource];
        // Memory that is given per CPU grows with them.
        if (memory.form == MemoryForm::per_cpu && memory.size)
            venue.most_cpus = static_cast<int>(std::min<double>(
                venue.most_cpus, std::max(1.0 * placement.cpus, venue.bounds.memory.ceiling / memory.size.count)));
    }
    if (record.scales_with_cpus) predicament.most_cpus = static_cast<int>(record.job.cpus * record.caps.cpu_boost);
    return predicament;
}

std::string describe_course(const Failure& failure, const Course& course) {
    std::string text = describe_limits(failure.ref.watch->record, course.limits);
    if (course.cpus != failure.run.job.cpus) text += " on " + counted(course.cpus, "CPU");
    return course.remedy == Remedy::other_partition ? text + " in partition " + course.partition : text;
}

void tell_options(Round& round, const Failure& failure, const Decision& decision) {
    Words options;
    for (const Course& course : decision.weighed) {
        const std::string detail =
            course.remedy == Remedy::stop
                ? ""
                : fmt::format(" ({}; {:.0f}% to finish)", describe_course(failure, course), 100 * course.chance);
        options.push_back(fmt::format("{:.3g} for {}{}", course.expected_cost, name_of(course.remedy), detail));
    }
    if (!options.empty())
        round.tell(failure.ref, "expected cost to completion, in core-hours:\n" + join(options, "\n"));
}

void claim(Round& round, const Failure& failure, const Course& course) {
    const SubmissionRecord& record = failure.ref.watch->record;
    Task& task = *failure.ref.task;
    // scontrol can change neither --mem-per-gpu nor the CPU count in the job's environment.
    const bool more_cpus = course.cpus != failure.run.job.cpus;
    const bool in_place = failure.queued != nullptr && !more_cpus &&
                          (record.memory_form != MemoryForm::per_gpu || course.limits.memory == task.limits.memory);
    task.state = in_place ? TaskState::requeueing : TaskState::resubmitting;
    task.attempt += 1;
    task.limits = course.limits;
    if (more_cpus) task.cpus = course.cpus;
    if (course.remedy == Remedy::other_partition) task.partition = course.partition;
    task.retry_core_hours += charged_core_hours(failure.run, course);
    task.update_answered = false;
    round.save(failure.ref);
    round.tell(failure.ref, fmt::format("attempt {} gets {}", task.attempt, describe_course(failure, course)));
}

} // namespace

void decide_failures(Round& round, const std::vector<Failure>& failures) {
    std::optional<History> history;
    for (const Failure& failure : failures) {
        Decision decision{.reason = obstacle(round, failure)};
        if (decision.reason.empty()) {
            if (!history) note_retries(history.emplace(load_history(round.store)), round.watches);
            decision = decide_recovery(round.tools.model, *history, predicament_of(round, failure));
            tell_options(round, failure, decision);
        }
        failure.ref.task->notice_due = decision.chosen.remedy == Remedy::stop &&
                                       (failure.diagnosis.retryable || !failure.diagnosis.advice.empty());
        if (decision.chosen.remedy == Remedy::stop)
            round.conclude(failure.ref, TaskState::failed,
                           fmt::format("{}; not retried: {}", failure.diagnosis.summary, decision.reason));
        else
            claim(round, failure, decision.chosen);
    }
}

} // namespace sfit
