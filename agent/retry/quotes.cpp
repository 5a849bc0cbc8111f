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
        throw Rejected("it has no partition {}", config.partition);
    Ceilings ceilings = ceilings_for(site, {placement, record.memory_form, task.limits});
    const Resources most{config.most.time, config.most.memory * placement.nodes};
    for (const Resource resource : all_resources)
        if (double& ceiling = ceilings.bounds[resource].ceiling; most[resource] > 0)
            ceiling = std::min(ceiling, most[resource]);
    if (config.most_cpus > 0) ceilings.cpus = std::min(ceilings.cpus, config.most_cpus);
    return ceilings;
}

Offer offer_of(Round& round, const TargetConfig& config, const QuoteRequest& request) {
    const SubmissionRecord& record = request.ref.watch->record;
    const Task& task = *request.ref.task;
    const Instant now = round.cluster.now();
    const double budget = round.tools.config.monthly_budget;
    if (budget <= 0) throw Rejected("there is no monthly_budget under [cloud] in the config");
    if (std::count(task.failed_targets.begin(), task.failed_targets.end(), config.name) > 0)
        throw Rejected("it has failed this job already");
    const Spending spending = spending_in_month(round.store, now);
    Offer offer{.target = config.name,
                .tariff = config.tariff,
                .stats = target_stats(round.store, config.name, now),
                .gpus = record.placement.gpus,
                .budget_left = budget - spending.settled - spending.reserved};
    Connections& connections = *round.tools.connections;
    const RemoteTarget* remote = connections.target(config).remote();
    if (remote != nullptr) remote->vet(bundle_of(round, request.ref, "", task.limits));
    if (remote == nullptr && (record.fixed.memory || record.placement.exclusive))
        throw Rejected(
            "it takes whole nodes, or its memory is not sfit's to change, so what it would be given cannot be priced");
    Site site = round.site;
    try {
        if (remote != nullptr) site = connections.survey(config, now);
    } catch (const NoAnswer&) {
        if (request.by_hand) throw;
        // It may be back soon, and may be the job's only hope.
        site = {};
        offer.stats.success /= 4;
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

JobBundle bundle_of(const Round& round, TaskRef ref, const std::string& token, const Resources& limits) {
    const auto saved = load_saved_job(round.store.paths(), ref.watch->record.token);
    if (!saved) throw Rejected("the job's script is no longer kept");
    return pack(ref.watch->record, *saved, {token, ref.task->number, limits, ref.task->cpus});
}

std::vector<Quote> gather_quotes(Round& round, const QuoteRequest& request) {
    std::vector<Quote> quotes;
    for (const TargetConfig& config : round.tools.config.targets) {
        if (!request.only.empty() && config.name != request.only) continue;
        try {
            quotes.push_back(request.price(offer_of(round, config, request)));
        } catch (const Error& error) {
            quotes.push_back({.target = config.name, .declined = error.what()});
        }
    }
    return quotes;
}

std::string describe_quote(const SubmissionRecord& record, const Quote& quote) {
    if (!quote.declined.empty()) return "declines: " + quote.declined;
    return fmt::format("{} for at most {}; starts in about {}, and runs {:.0f}% of jobs",
                       describe_limits(record, quote.option.limits), format_money(quote.price),
                       format_duration(quote.stats.wait), 100 * quote.stats.success);
}

void start_trip(Round& round, TaskRef ref, const Quote& quote, const QueuedJob* queued, double core_hours) {
    const auto& targets = round.tools.config.targets;
    const TargetConfig& config =
        *std::find_if(targets.begin(), targets.end(), [&](const TargetConfig& t) { return t.name == quote.target; });
    const SubmissionRecord& record = ref.watch->record;
    Task& task = *ref.task;
    const bool in_place = round.tools.connections->target(config).remote() == nullptr;
    const Instant now = round.cluster.now();
    const Trip& trip = round.trips.emplace_back(Trip{.token = random_token(),
                                                     .submission = record.token,
                                                     .number = task.number,
                                                     .target = config,
                                                     .leg = in_place ? Leg::in_place : Leg::staging,
                                                     .decided = now,
                                                     .leg_began = now,
                                                     .limits = quote.option.limits,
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
