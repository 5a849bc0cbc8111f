#include "policy/recovery/target_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace sfit {
namespace {

/// Below this chance that its limits could ever be enough, the cluster is not the job's place.
constexpr double least_reach = 0.5;
/// How much likelier a target must make the deadline, to be paid for that alone.
constexpr double least_gain_on_deadline = 0.25;

double in_hours(Seconds time) { return static_cast<double>(time.count()) / 3600; }

Quote priced(Quote quote, const Offer& offer) {
    const Course& course = quote.course;
    quote.per_hour = offer.tariff.per_hour(course.cpus, course.limits.memory, offer.gpus);
    quote.price = quote.per_hour * in_hours(course.limits.time + overrun_allowance);
    if (course.limits.time <= Seconds(0))
        quote.declined = "the job has no time limit";
    else if (!course.limits.memory && offer.tariff.gib_hour > 0)
        quote.declined = "the job states no memory, so it cannot be priced";
    else if (quote.price > offer.budget_left)
        quote.declined = fmt::format("it could cost {}, and {} is left of this month's budget",
                                     format_money(quote.price), format_money(std::max(offer.budget_left, 0.0)));
    return quote;
}

std::string excess_over(const Ceilings& ceilings, const Resources& limits, int cpus) {
    if (cpus > ceilings.cpus) return fmt::format("it allows at most {}", counted(ceilings.cpus, "CPU"));
    for (const Resource resource : all_resources)
        if (limits[resource] > ceilings.bounds[resource].ceiling)
            return fmt::format("it allows at most {} of {}", format_amount(resource, ceilings.bounds[resource].ceiling),
                               name_of(resource));
    return {};
}

/// The most of the resource that the budget covers, with the other limits as they were.
double affordable(Resource resource, const Run& failed, const Offer& offer) {
    const Tariff& tariff = offer.tariff;
    if (resource == Resource::time)
        return 3600 * offer.budget_left / tariff.per_hour(failed.job.cpus, failed.granted.memory, offer.gpus) -
               static_cast<double>(overrun_allowance.count()) - 1;
    const double spare = offer.budget_left / in_hours(failed.granted.time + overrun_allowance) -
                         tariff.per_hour(failed.job.cpus, {}, offer.gpus);
    return tariff.gib_hour > 0 ? 1024 * spare / tariff.gib_hour - 1 : 0;
}

/// A target that fails has to be paid and waited for again.
double expense(const Quote& quote, const Travel& travel) {
    return (quote.price + travel.wait_price * in_hours(quote.reputation.wait)) / quote.reputation.success;
}

/// The run is taken to last anything from the failed attempt's length to the new limit.
double chance_in_time(const Prospect& prospect, Seconds wait, Seconds limit, Instant deadline) {
    const Seconds shortest = std::min(prospect.ran, limit);
    const Seconds spare = deadline - prospect.now - wait - shortest;
    return std::clamp(in_hours(spare) / in_hours(std::max(limit - shortest, Seconds(1))), 0.0, 1.0);
}

const Quote* cheapest_where(const std::vector<Quote>& quotes, const Travel& travel, const auto& suits) {
    const Quote* best = nullptr;
    for (const Quote& quote : quotes)
        if (quote.declined.empty() && suits(quote) && (!best || expense(quote, travel) < expense(*best, travel)))
            best = &quote;
    return best;
}

} // namespace

std::optional<std::string> pattern_within(std::string_view directory, std::string_view pattern) {
    if (pattern.starts_with('/') && !(take_prefix(pattern, directory) && (pattern.empty() || pattern.starts_with('/'))))
        return std::nullopt;
    Words parts;
    for (const std::string_view part : split(pattern, '/')) {
        if (part == ".." || (parts.empty() && part == "~")) return std::nullopt;
        if (!part.empty() && part != ".") parts.emplace_back(part);
    }
    return parts.empty() ? "*" : join(parts, "/");
}

double Tariff::per_hour(int cpus, Mebibytes memory, int gpus) const {
    return core_hour * cpus + gib_hour * memory.count / 1024 + gpu_hour * gpus;
}

Reputation reputation_of(const std::vector<Passage>& passages) {
    constexpr double wait_fading = 0.8;
    constexpr double success_fading = 0.9;
    constexpr double presumed_wait = 300;
    constexpr double presumed_success = 0.9;
    double waited = 0;
    double waits = 0;
    double delivered = 0;
    double trips = 0;
    for (const Passage& passage : passages) {
        if (passage.wait) {
            waited = wait_fading * waited + static_cast<double>(passage.wait->count());
            waits = wait_fading * waits + 1;
        }
        if (passage.delivered) {
            delivered = success_fading * delivered + (*passage.delivered ? 1 : 0);
            trips = success_fading * trips + 1;
        }
    }
    return {Seconds(std::llround((waited + 0.25 * presumed_wait) / (waits + 0.25))),
            (delivered + presumed_success) / (trips + 1)};
}

Quote quote_unchanged(const Resources& limits, int cpus, const Offer& offer) {
    Quote quote{.target = offer.target,
                .declined = excess_over(offer.ceilings, limits, cpus),
                .course = {Remedy::migration, limits, cpus, "", 1},
                .reputation = offer.reputation};
    return quote.declined.empty() ? priced(std::move(quote), offer) : quote;
}

Quote quote_recovery(const Model& model, const History& history, Predicament predicament, const Offer& offer) {
    const Run& failed = predicament.failed;
    if (auto excess = excess_over(offer.ceilings, failed.granted, failed.job.cpus); !excess.empty())
        return {.target = offer.target, .declined = std::move(excess)};
    Venue venue{offer.target, offer.ceilings.bounds, offer.ceilings.cpus};
    for (const Resource resource : all_resources)
        venue.bounds[resource].fixed = predicament.venues[0].bounds[resource].fixed;
    predicament.venues = {venue};
    predicament.most_cpus = 0;
    const auto ask = [&] {
        Decision decision = decide_recovery(model, history, predicament);
        if (decision.chosen.remedy == Remedy::stop)
            return Quote{.target = offer.target, .declined = std::move(decision.reason)};
        decision.chosen.remedy = Remedy::migration;
        return priced({offer.target, "", decision.chosen, decision.reach, 0, 0, offer.reputation}, offer);
    };
    Quote best = ask();
    const auto resource = exhausted(failed.ending);
    if (best.price <= std::max(offer.budget_left, 0.0) || !resource) return best;
    double& ceiling = predicament.venues[0].bounds[*resource].ceiling;
    ceiling = std::min(ceiling, std::max(affordable(*resource, failed, offer), 0.0));
    Quote thrifty = ask();
    return thrifty.declined.empty() && thrifty.course.chance >= least_reach ? thrifty : best;
}

bool worth_asking(const Prospect& prospect, const Travel& travel) {
    return travel.allowed && (prospect.home.chosen.remedy == Remedy::stop || prospect.home.reach < least_reach ||
                              travel.wait_price > 0 || travel.deadline > prospect.now);
}

Migration choose_migration(const Prospect& prospect, const std::vector<Quote>& quotes, const Travel& travel) {
    if (!worth_asking(prospect, travel)) return {};
    const Decision& home = prospect.home;
    const bool stuck = home.chosen.remedy == Remedy::stop;
    const double in_time_here =
        stuck ? 0 : home.reach * chance_in_time(prospect, prospect.wait, home.chosen.limits.time, travel.deadline);
    const auto makes_deadline = [&](const Quote& quote) {
        return quote.reach * quote.reputation.success *
                   chance_in_time(prospect, quote.reputation.wait, quote.course.limits.time, travel.deadline) >=
               in_time_here + least_gain_on_deadline;
    };
    const auto has_room = [&](const Quote& quote) {
        return stuck || (home.reach < least_reach && quote.reach >= 2 * home.reach);
    };
    // Staying costs the wait; and if the cluster proves too small, a lost attempt and the rent after all.
    const auto pays_off = [&](const Quote& quote) {
        const double renting = expense(quote, travel);
        const double too_small = std::max(0.0, quote.reach - home.reach);
        return quote.reach >= least_reach * home.reach &&
               travel.wait_price * (in_hours(prospect.wait) + too_small * in_hours(prospect.ran)) +
                       too_small * renting >
                   renting;
    };
    if (const Quote* quote = cheapest_where(quotes, travel, makes_deadline))
        return {quote, stuck ? "the cluster cannot finish it" : "it would probably miss its deadline here"};
    if (const Quote* quote = cheapest_where(quotes, travel, has_room))
        return {quote, stuck ? "the cluster cannot finish it" : "it probably needs more than the cluster allows"};
    if (const Quote* quote = cheapest_where(quotes, travel, pays_off))
        return {quote, fmt::format("waiting {} here costs more than renting", format_duration(prospect.wait))};
    return {};
}

const Quote* best_quote(const std::vector<Quote>& quotes, const Travel& travel) {
    return cheapest_where(quotes, travel, [](const Quote& /*quote*/) { return true; });
}

} // namespace sfit
