#include "agent/retry/decide.hpp"

#include "agent/retry/quotes.hpp"
#include "policy/slurm/task_set.hpp"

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
    if (failure.queued != nullptr && !failure.queued->requeueable && failure.ref.task->was_requeueable)
        return "it is marked as not to be requeued";
    if (round.cluster.now() - failure.run.ended > too_old) return "it failed more than a week ago";
    if (const auto id = rerun_by_hand(round.store, failure))
        return fmt::format("you have submitted it again, as job {}", *id);
    return {};
}

std::string describe_option(const Failure& failure, const RetryOption& option) {
    std::string text = describe_limits(failure.ref.watch->record, option.limits);
    if (option.cpus != failure.run.job.cpus) text += " on " + counted(option.cpus, "CPU");
    if (option.billed_cpus > option.cpus) text += fmt::format(", for which Slurm gives it {} CPUs", option.billed_cpus);
    return option.remedy == Remedy::other_partition ? text + " in partition " + option.partition : text;
}

void tell_options(Round& round, const Failure& failure, const Decision& decision) {
    Words options;
    for (const RetryOption& option : decision.weighed) {
        const std::string detail =
            option.remedy == Remedy::stop
                ? ""
                : fmt::format(" ({}; {:.0f}% to finish)", describe_option(failure, option), 100 * option.chance);
        options.push_back(fmt::format("{:.3g} for {}{}", option.expected_cost, name_of(option.remedy), detail));
    }
    if (!options.empty())
        round.tell(failure.ref, "expected cost to completion, in core-hours:\n" + join(options, "\n"));
}

void claim(Round& round, const Failure& failure, const RetryOption& option, bool routed) {
    const SubmissionRecord& record = failure.ref.watch->record;
    Task& task = *failure.ref.task;
    // scontrol cannot change the CPU count in the job's environment.
    const bool more_cpus = option.cpus != failure.run.job.cpus;
    const bool keeps_job = !more_cpus && !routed &&
                           (option.billed_cpus <= option.cpus || option.limits.memory == failure.run.granted.memory);
    task.state = retry_state(record, task, keeps_job ? failure.queued : nullptr, option.limits);
    task.attempt += 1;
    task.outgrown = failure.run.granted;
    task.blocked = {};
    task.limits = option.limits;
    if (more_cpus) task.cpus = option.cpus;
    if (option.remedy == Remedy::other_partition || !task.target.empty()) task.partition = option.partition;
    task.target.clear();
    task.retry_core_hours += charged_core_hours(failure.run, option);
    task.update_answered = false;
    round.save(failure.ref);
    round.tell(failure.ref, fmt::format("attempt {} gets {}", task.attempt, describe_option(failure, option)));
}

/// A paid place is used only through a quote.
bool is_paid(const Config& config, const std::string& partition) {
    return std::any_of(config.targets.begin(), config.targets.end(), [&](const TargetConfig& target) {
        return target.kind == "partition" && target.partition == partition;
    });
}

/// For a job that has outgrown its partition, where a filter may choose the partition by the limits: as much as any
/// partition allows, for a new submission on which Slurm will have the last word.
std::optional<Decision> decide_if_routed(const Round& round, const History& history, const Failure& failure,
                                         RetryProblem problem) {
    const SubmissionRecord& record = failure.ref.watch->record;
    const auto resource = exhausted(failure.run.ending);
    const auto asked = partitions_of(round.site, record.placement);
    const bool was_routed = std::none_of(asked.begin(), asked.end(),
                                         [&](const Partition* p) { return p->name == failure.run.job.partition; });
    // A job that may migrate has a surer way out than a guess.
    const bool may_be_routed = was_routed || (record.placement.partitions.empty() && !record.migration.allowed);
    if (!round.site.has_filter || !resource || !may_be_routed || !failure.ref.task->partition.empty() ||
        problem.ran_elsewhere)
        return std::nullopt;
    Demand demand = record.demand(failure.run.granted);
    double& ceiling = problem.partitions[0].bounds[*resource].ceiling;
    for (const Partition& partition : round.site.partitions) {
        demand.placement.partitions = partition.name;
        Ceilings ceilings = ceilings_for(round.site, demand);
        keep_below_observed(ceilings, round.site, record.demand(failure.run.granted), round.cluster.now(), true);
        if (!is_paid(round.tools.config, partition.name))
            ceiling = std::max(ceiling, ceilings.bounds[*resource].ceiling);
    }
    Decision decision = decide_recovery(round.tools.model, history, problem);
    return decision.chosen.remedy == Remedy::stop ? std::nullopt : std::optional(std::move(decision));
}

/// Returns whether the task has left. If not, and it has nowhere else to go, the decision learns why.
bool consider_migration(Round& round, const History& history, const Failure& failure, const RetryProblem& problem,
                        Decision& decision) {
    const SubmissionRecord& record = failure.ref.watch->record;
    const auto& by_hand = failure.ref.task->sent_by_hand_to;
    MigrationSettings migration = record.migration;
    migration.allowed = migration.allowed || by_hand;
    const HomeOption at_home{decision, history.retry_stats().queue_wait(decision.chosen.partition), failure.run.elapsed,
                             round.cluster.now()};
    if (!worth_asking(at_home, migration)) return false;
    const auto price = [&](const Offer& offer) { return quote_recovery(round.tools.model, history, problem, offer); };
    const auto quotes = gather_quotes(round, {failure.ref, price, record.migration.allowed ? "" : *by_hand});
    Words lines{"the targets' quotes:"};
    for (const Quote& quote : quotes)
        lines.push_back(quote.target + " " + (quote.declined.empty() ? "offers " : "") + describe_quote(record, quote));
    if (!quotes.empty()) round.tell(failure.ref, join(lines, "\n"));
    const MigrationChoice choice = choose_migration(at_home, quotes, migration);
    if (choice.quote == nullptr) {
        decision.reason += quotes.size() == 1 ? fmt::format(", and {}", lines[1]) : ", and no target will take it";
        return false;
    }
    round.tell(failure.ref, "it is to migrate, because " + choice.reason);
    start_trip(round, failure.ref, *choice.quote, failure.queued,
               charged_core_hours(failure.run, choice.quote->option));
    return true;
}

} // namespace

Diagnosis diagnosis_in_hindsight(Ending ending) {
    const auto resource = exhausted(ending);
    return {ending, true, resource ? fmt::format("ran out of {}", name_of(*resource)) : "was interrupted"};
}

RetryProblem retry_problem(const Round& round, const Failure& failure) {
    const SubmissionRecord& record = failure.ref.watch->record;
    const Task& task = *failure.ref.task;
    Demand demand = record.demand(failure.run.granted);
    demand.request = failure.run.job.request.memory;
    Placement& placement = demand.placement;
    if (failure.queued != nullptr && !failure.queued->qos.empty()) placement.qos = failure.queued->qos;
    if (failure.queued != nullptr && !failure.queued->account.empty()) placement.account = failure.queued->account;
    const MemoryLimit memory = record.memory_option(failure.run.granted);
    RetryProblem problem{.failed = failure.run, .retry_core_hours = task.retry_core_hours, .caps = record.caps};
    problem.failed.attempt = task.attempt;

    problem.ran_elsewhere = !task.target.empty();
    // A requeued job may start in any of its partitions again.
    const bool as_submitted = problem.ran_elsewhere || (task.partition.empty() && contains(placement.partitions, ","));
    Words partitions{as_submitted ? placement.partitions : failure.run.job.partition};
    if (const auto usual = partitions_of(round.site, placement); partitions[0].empty() && !usual.empty())
        partitions[0] = usual[0]->name;
    std::copy_if(
        record.caps.partitions.begin(), record.caps.partitions.end(), std::back_inserter(partitions),
        [&, first = partitions[0]](const auto& name) { return name != first && !is_paid(round.tools.config, name); });
    for (const std::string& partition : partitions) {
        placement.partitions = partition;
        if (!problem.partitions.empty() && !round.site.partitions.empty() &&
            partitions_of(round.site, placement).empty())
            continue;
        Ceilings ceilings = ceilings_for(round.site, demand);
        if (problem.partitions.empty() && task.partition.empty())
            keep_below_observed(ceilings, round.site, record.demand(failure.run.granted), round.cluster.now(), true);
        PartitionLimits& partition_limits = problem.partitions.emplace_back(
            PartitionLimits{partition, ceilings.bounds, ceilings.cpus, ceilings.added_cpus});
        for (const Resource resource : all_resources) partition_limits.bounds[resource].fixed = record.fixed[resource];
        // Memory that is given per CPU grows with them.
        if (memory.form == MemoryForm::per_cpu && memory.size)
            partition_limits.most_cpus = static_cast<int>(std::min<double>(
                partition_limits.most_cpus,
                std::max(1.0 * placement.cpus, partition_limits.bounds.memory.ceiling / memory.size.count)));
    }
    if (record.scales_with_cpus) problem.most_cpus = static_cast<int>(record.job.cpus * record.caps.cpu_boost);
    return problem;
}

void decide_failures(Round& round, const std::vector<Failure>& failures) {
    std::optional<History> history;
    for (const Failure& failure : failures) {
        Decision decision{.reason = obstacle(round, failure)};
        std::optional<Decision> routed;
        if (decision.reason.empty()) {
            if (!history) note_retries(history.emplace(load_history(round.store)), round.watches);
            const RetryProblem problem = retry_problem(round, failure);
            decision = decide_recovery(round.tools.model, *history, problem);
            if (decision.chosen.remedy == Remedy::stop) routed = decide_if_routed(round, *history, failure, problem);
            if (routed) decision = *routed;
            tell_options(round, failure, decision);
            if (consider_migration(round, *history, failure, problem, decision)) continue;
            failure.ref.task->may_migrate =
                decision.chosen.remedy == Remedy::stop && !round.tools.config.targets.empty();
        }
        failure.ref.task->notice_due = decision.chosen.remedy == Remedy::stop &&
                                       (failure.diagnosis.retryable || !failure.diagnosis.advice.empty());
        if (decision.chosen.remedy == Remedy::stop)
            round.conclude(failure.ref, TaskState::failed,
                           fmt::format("{}; not retried: {}", failure.diagnosis.summary, decision.reason));
        else
            claim(round, failure, decision.chosen, routed.has_value());
    }
}

} // namespace sfit
