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

std::string describe_course(const Failure& failure, const Course& course) {
    std::string text = describe_limits(failure.ref.watch->record, course.limits);
    if (course.cpus != failure.run.job.cpus) text += " on " + counted(course.cpus, "CPU");
    if (course.billed_cpus > course.cpus) text += fmt::format(", for which Slurm gives it {} CPUs", course.billed_cpus);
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

void claim(Round& round, const Failure& failure, const Course& course, bool routed) {
    const SubmissionRecord& record = failure.ref.watch->record;
    Task& task = *failure.ref.task;
    // scontrol cannot change the CPU count in the job's environment.
    const bool more_cpus = course.cpus != failure.run.job.cpus;
    const bool keeps_job = !more_cpus && !routed &&
                           (course.billed_cpus <= course.cpus || course.limits.memory == failure.run.granted.memory);
    task.state = retry_state(record, task, keeps_job ? failure.queued : nullptr, course.limits);
    task.attempt += 1;
    task.outgrown = failure.run.granted;
    task.blocked = {};
    task.limits = course.limits;
    if (more_cpus) task.cpus = course.cpus;
    if (course.remedy == Remedy::other_partition || !task.target.empty()) task.partition = course.partition;
    task.target.clear();
    task.retry_core_hours += charged_core_hours(failure.run, course);
    task.update_answered = false;
    round.save(failure.ref);
    round.tell(failure.ref, fmt::format("attempt {} gets {}", task.attempt, describe_course(failure, course)));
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
                                         Predicament predicament) {
    const SubmissionRecord& record = failure.ref.watch->record;
    const auto resource = exhausted(failure.run.ending);
    const auto asked = partitions_of(round.site, record.placement);
    const bool was_routed = std::none_of(asked.begin(), asked.end(),
                                         [&](const Partition* p) { return p->name == failure.run.job.partition; });
    // A job that may migrate has a surer way out than a guess.
    const bool may_be_routed = was_routed || (record.placement.partitions.empty() && !record.travel.allowed);
    if (!round.site.has_filter || !resource || !may_be_routed || !failure.ref.task->partition.empty() ||
        predicament.ran_elsewhere)
        return std::nullopt;
    Demand demand = record.demand(failure.run.granted);
    double& ceiling = predicament.venues[0].bounds[*resource].ceiling;
    for (const Partition& partition : round.site.partitions) {
        demand.placement.partitions = partition.name;
        Ceilings ceilings = ceilings_for(round.site, demand);
        keep_below_observed(ceilings, round.site, record.demand(failure.run.granted), round.cluster.now(), true);
        if (!is_paid(round.tools.config, partition.name))
            ceiling = std::max(ceiling, ceilings.bounds[*resource].ceiling);
    }
    Decision decision = decide_recovery(round.tools.model, history, predicament);
    return decision.chosen.remedy == Remedy::stop ? std::nullopt : std::optional(std::move(decision));
}

/// Returns whether the task has left. If not, and it has nowhere else to go, the decision learns why.
bool consider_migration(Round& round, const History& history, const Failure& failure, const Predicament& predicament,
                        Decision& decision) {
    const SubmissionRecord& record = failure.ref.watch->record;
    const auto& by_hand = failure.ref.task->sent_by_hand_to;
    Travel travel = record.travel;
    travel.allowed = travel.allowed || by_hand;
    const Prospect prospect{decision, history.experience().queue_wait(decision.chosen.partition), failure.run.elapsed,
                            round.cluster.now()};
    if (!worth_asking(prospect, travel)) return false;
    const auto price = [&](const Offer& offer) {
        return quote_recovery(round.tools.model, history, predicament, offer);
    };
    const auto quotes = gather_quotes(round, {failure.ref, price, record.travel.allowed ? "" : *by_hand});
    Words lines{"the targets' quotes:"};
    for (const Quote& quote : quotes)
        lines.push_back(quote.target + " " + (quote.declined.empty() ? "offers " : "") + describe_quote(record, quote));
    if (!quotes.empty()) round.tell(failure.ref, join(lines, "\n"));
    const Migration migration = choose_migration(prospect, quotes, travel);
    if (migration.quote == nullptr) {
        decision.reason += quotes.size() == 1 ? fmt::format(", and {}", lines[1]) : ", and no target will take it";
        return false;
    }
    round.tell(failure.ref, "it is to migrate, because " + migration.reason);
    depart(round, failure.ref, *migration.quote, failure.queued,
           charged_core_hours(failure.run, migration.quote->course));
    return true;
}

} // namespace

Diagnosis diagnosis_in_hindsight(Ending ending) {
    const auto resource = exhausted(ending);
    return {ending, true, resource ? fmt::format("ran out of {}", name_of(*resource)) : "was interrupted"};
}

Predicament predicament_of(const Round& round, const Failure& failure) {
    const SubmissionRecord& record = failure.ref.watch->record;
    const Task& task = *failure.ref.task;
    Demand demand = record.demand(failure.run.granted);
    demand.request = failure.run.job.request.memory;
    Placement& placement = demand.placement;
    if (failure.queued != nullptr && !failure.queued->qos.empty()) placement.qos = failure.queued->qos;
    if (failure.queued != nullptr && !failure.queued->account.empty()) placement.account = failure.queued->account;
    const MemoryLimit memory = record.memory_option(failure.run.granted);
    Predicament predicament{.failed = failure.run, .retry_core_hours = task.retry_core_hours, .caps = record.caps};
    predicament.failed.attempt = task.attempt;

    predicament.ran_elsewhere = !task.target.empty();
    // A requeued job may start in any of its partitions again.
    const bool as_submitted =
        predicament.ran_elsewhere || (task.partition.empty() && contains(placement.partitions, ","));
    Words partitions{as_submitted ? placement.partitions : failure.run.job.partition};
    if (const auto usual = partitions_of(round.site, placement); partitions[0].empty() && !usual.empty())
        partitions[0] = usual[0]->name;
    std::copy_if(
        record.caps.partitions.begin(), record.caps.partitions.end(), std::back_inserter(partitions),
        [&, first = partitions[0]](const auto& name) { return name != first && !is_paid(round.tools.config, name); });
    for (const std::string& partition : partitions) {
        placement.partitions = partition;
        if (!predicament.venues.empty() && !round.site.partitions.empty() &&
            partitions_of(round.site, placement).empty())
            continue;
        Ceilings ceilings = ceilings_for(round.site, demand);
        if (predicament.venues.empty() && task.partition.empty())
            keep_below_observed(ceilings, round.site, record.demand(failure.run.granted), round.cluster.now(), true);
        Venue& venue =
            predicament.venues.emplace_back(Venue{partition, ceilings.bounds, ceilings.cpus, ceilings.added_cpus});
        for (const Resource resource : all_resources) venue.bounds[resource].fixed = record.fixed[resource];
        // Memory that is given per CPU grows with them.
        if (memory.form == MemoryForm::per_cpu && memory.size)
            venue.most_cpus = static_cast<int>(std::min<double>(
                venue.most_cpus, std::max(1.0 * placement.cpus, venue.bounds.memory.ceiling / memory.size.count)));
    }
    if (record.scales_with_cpus) predicament.most_cpus = static_cast<int>(record.job.cpus * record.caps.cpu_boost);
    return predicament;
}

void decide_failures(Round& round, const std::vector<Failure>& failures) {
    std::optional<History> history;
    for (const Failure& failure : failures) {
        Decision decision{.reason = obstacle(round, failure)};
        std::optional<Decision> routed;
        if (decision.reason.empty()) {
            if (!history) note_retries(history.emplace(load_history(round.store)), round.watches);
            const Predicament predicament = predicament_of(round, failure);
            decision = decide_recovery(round.tools.model, *history, predicament);
            if (decision.chosen.remedy == Remedy::stop)
                routed = decide_if_routed(round, *history, failure, predicament);
            if (routed) decision = *routed;
            tell_options(round, failure, decision);
            if (consider_migration(round, *history, failure, predicament, decision)) continue;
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
