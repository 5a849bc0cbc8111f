#include "agent/retry/quotes.hpp"

#include "agent/slurm/job_output.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// Where a target names no default partition, any of them might be it.
Ceilings ceilings_at(const TargetConfig& config, const Site& site, const SubmissionRecord& record, const Task& task) {
    Placement placement = record.placement;
    placement.partitions = config.partition;
    if (!config.partition.empty() && !site.partitions.empty() && partitions_of(site, placement).empty())
        throw Declined("it has no partition {}", config.partition);
    Ceilings ceilings = ceilings_for(site, {placement, record.memory_form, task.limits});
    const Resources most{config.most.time, config.most.memory * placement.nodes};
    for (const Resource resource : all_resources)
        if (double& ceiling = ceilings.bounds[resource].ceiling; most[resource] > 0)
            ceiling = std::min(ceiling, most[resource]);
    if (config.most_cpus > 0) ceilings.cpus = std::min(ceilings.cpus, config.most_cpus);
    return ceilings;
}

Offer offer_of(Round& round, const TargetConfig& config, const Applicant& applicant) {
    const SubmissionRecord& record = applicant.ref.watch->record;
    const Task& task = *applicant.ref.task;
    const Instant now = round.cluster.now();
    const double budget = round.tools.config.monthly_budget;
    if (budget <= 0) throw Declined("there is no monthly_budget under [cloud] in the config");
    if (std::count(task.failed_targets.begin(), task.failed_targets.end(), config.name) > 0)
        throw Declined("it has failed this job already");
    const Spending spending = spending_in_month(round.store, now);
    Offer offer{.target = config.name,
                .tariff = config.tariff,
                .reputation = learned_reputation(round.store, config.name, now),
                .gpus = record.placement.gpus,
                .budget_left = budget - spending.settled - spending.reserved};
    Fleet& fleet = *round.tools.fleet;
    const RemoteTarget* remote = fleet.target(config).remote();
    if (remote != nullptr) remote->vet(shipment_of(round, applicant.ref, "", task.limits));
    if (remote == nullptr && (record.fixed.memory || record.placement.exclusive))
        throw Declined(
            "it takes whole nodes, or its memory is not sfit's to change, so what it would be given cannot be priced");
    Site site = round.site;
    try {
        if (remote != nullptr) site = fleet.survey(config, now);
    } catch (const NoAnswer&) {
        if (applicant.by_hand) throw;
        // It may be back soon, and may be the job's only hope.
        site = {};
        offer.reputation.success /= 4;
    }
    offer.ceilings = ceilings_at(config, site, record, task);
    return offer;
}

Words logs_at_home(const Watch& watch, const Task& task, const QueuedJob* queued) {
    JobRecord attempt;
    attempt.id = task.slurm_id;
    attempt.raw_id = queued != nullptr ? queued->raw_id : watch.record.job_id;
    attempt.user = user_name();
    return log_paths(watch.record, attempt);
}

} // namespace

Shipment shipment_of(const Round& round, TaskRef ref, const std::string& token, const Resources& limits) {
    const auto saved = load_saved_job(round.store.paths(), ref.watch->record.token);
    if (!saved) throw Declined("the job's script is no longer kept");
    return pack(ref.watch->record, *saved, {token, ref.task->number, limits, ref.task->cpus});
}

std::vector<Quote> gather_quotes(Round& round, const Applicant& applicant) {
    std::vector<Quote> quotes;
    for (const TargetConfig& config : round.tools.config.targets) {
        if (!applicant.only.empty() && config.name != applicant.only) continue;
        try {
            quotes.push_back(applicant.price(offer_of(round, config, applicant)));
        } catch (const Error& error) {
            quotes.push_back({.target = config.name, .declined = error.what()});
        }
    }
    return quotes;
}

std::string describe_quote(const SubmissionRecord& record, const Quote& quote) {
    if (!quote.declined.empty()) return "declines: " + quote.declined;
    return fmt::format("{} for at most {}; starts in about {}, and runs {:.0f}% of jobs",
                       describe_limits(record, quote.course.limits), format_money(quote.price),
                       format_duration(quote.reputation.wait), 100 * quote.reputation.success);
}

void depart(Round& round, TaskRef ref, const Quote& quote, const QueuedJob* queued, double core_hours) {
    const auto& targets = round.tools.config.targets;
    const TargetConfig& config =
        *std::find_if(targets.begin(), targets.end(), [&](const TargetConfig& t) { return t.name == quote.target; });
    const SubmissionRecord& record = ref.watch->record;
    Task& task = *ref.task;
    const bool in_place = round.tools.fleet->target(config).remote() == nullptr;
    const Instant now = round.cluster.now();
    const Trip& trip = round.trips.emplace_back(Trip{.token = random_token(),
                                                     .submission = record.token,
                                                     .number = task.number,
                                                     .target = config,
                                                     .leg = in_place ? Leg::in_place : Leg::staging,
                                                     .decided = now,
                                                     .leg_began = now,
                                                     .limits = quote.course.limits,
                                                     .core_hours = core_hours,
                                                     .per_hour = quote.per_hour,
                                                     .charge = quote.price,
                                                     .was_pending = queued != nullptr && queued->pending()});
    if (task.state != TaskState::away) task.stand_in.clear();
    if (task.home_logs.empty()) task.home_logs = logs_at_home(*ref.watch, task, queued);
    task.state = in_place ? retry_state(record, task, queued, trip.limits) : TaskState::away;
    task.attempt += trip.was_pending ? 0 : 1;
    task.outgrown = trip.was_pending ? Resources{} : task.limits;
    task.limits = trip.limits;
    task.retry_core_hours += core_hours;
    task.update_answered = task.notice_due = task.may_migrate = false;
    task.outcome.clear();
    task.target = config.name;
    task.trip = trip.token;
    if (in_place) task.partition = config.partition;
    round.store.transact([&] {
        put_trip(round.store, trip);
        round.save(ref);
        set_open(round.store, record.token, true, now);
        round.tell(ref, fmt::format("attempt {} goes to {}, with {}; {} is reserved for it", task.attempt, config.name,
                                    describe_limits(record, trip.limits), format_money(trip.charge)));
    });
}

} // namespace sfit
