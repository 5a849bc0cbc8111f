#include "policy/sizing/sizing.hpp"

#include "policy/sizing/cost.hpp"
#include "policy/sizing/guardrails.hpp"

#include <algorithm>
#include <cmath>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"advise", "protect", "fit"};

/// A smaller cut is not worth a user's attention.
constexpr double largest_cut_share = 0.9;

/// Lets each expert name its limit, and returns that of the one to trust, whose forecast `choice` then holds.
double consult_experts(Choice& choice, ExpertBets& bets, const History& history, const Job& job,
                       const std::vector<Relative>& relatives, double lowest, double highest) {
    const Resource resource = bets.prices.resource;
    const Expert trusted = trusted_expert(history.track_record(), resource);
    const double networks = cheapest_limit(*choice.forecast, bets.prices, lowest, highest);
    bets.limits[0] = networks;
    std::optional<Forecast> followed;
    for (const Expert expert : {Expert::largest_use, Expert::largest_share, Expert::high_percentile}) {
        auto forecast = expert_forecast(expert, job, resource, relatives, choice.forecast->mixture);
        if (!forecast) {
            bets.limits = {};
            return networks;
        }
        bets.limits.at(static_cast<size_t>(expert)) = cheapest_limit(*forecast, bets.prices, lowest, highest);
        if (expert == trusted) followed = std::move(forecast);
    }
    if (followed) choice.forecast = std::move(followed);
    choice.expert = trusted;
    return bets.limits.at(static_cast<size_t>(trusted));
}

/// `choice` comes with the network's forecast, if there is one.
void choose(Choice& choice, ExpertBets& bets, const History& history, const Job& job, Resource resource,
            const std::vector<Relative>& relatives, const SizingRules& rules) {
    const double request = job.request[resource];
    const Bounds& bounds = rules.bounds[resource];
    choice.limit = choice.advised = request;
    if (request <= 0 || bounds.fixed) return;
    if (!choice.forecast || choice.forecast->anchors.empty()) {
        choice.rationale = Rationale::no_history;
        return;
    }

    const Ledger& ledger = history.ledger();
    const int cuts_in_flight = rules.cuts_in_flight + job.tasks - 1;
    const Precedent precedent = precedent_for(job, resource, relatives, ledger, cuts_in_flight);
    const double lowest = std::min(request, std::max(bounds.floor, precedent.floor));
    const double highest = precedent.may_raise ? request * rules.max_boost : request;
    const double usual = ledger.habits[resource].reservation.value;
    bets = {.prices = prices_for(job, resource, ledger, rules.kill_budget, cuts_in_flight),
            .request = request,
            .stake = usual > 0 ? reservation(job, resource, request) / usual : 1};
    const double wanted =
        std::max(consult_experts(choice, bets, history, job, relatives, lowest, highest), precedent.proven_limit);

    choice.rationale = precedent.by_design ? Rationale::by_design : Rationale::fits;
    choice.witness = precedent.witness;
    if (wanted > request) {
        choice.advised = std::max(request, bounds.cap(std::min(bounds.round_up(wanted), request * rules.max_boost)));
        choice.rationale = choice.advised == request ? Rationale::at_ceiling
                           : precedent.witness       ? Rationale::outgrew
                                                     : Rationale::at_risk;
    } else if (bounds.round_up(wanted) <= request * largest_cut_share) {
        choice.advised = bounds.round_up(wanted);
        choice.rationale = Rationale::oversized;
    }
    if (rules.mode == Mode::fit || (rules.mode == Mode::protect && choice.advised > request))
        choice.limit = choice.advised;
}

} // namespace

std::string_view name_of(Mode mode) { return mode_names.at(static_cast<size_t>(mode)); }

std::optional<Mode> mode_named(std::string_view name) {
    const auto* found = std::find(mode_names.begin(), mode_names.end(), name);
    if (found == mode_names.end()) return std::nullopt;
    return static_cast<Mode>(found - mode_names.begin());
}

double Bounds::round_up(double amount) const { return std::ceil(amount / step - 1e-9) * step; }

double Bounds::cap(double amount) const { return std::floor(std::min(amount, ceiling) / step + 1e-9) * step; }

Sizing size_job(const Model& model, const History& history, const Job& job, const SizingRules& rules) {
    const auto relatives = history.relatives(job);
    Sizing sizing;
    std::optional<bool> breaker_open;
    PerResource<double> beyond_request;
    for (const Resource resource : all_resources) {
        Choice& choice = sizing.choices[resource];
        if (!relatives.empty() && job.request[resource] > 0)
            choice.forecast = forecast_need(model, job, resource, relatives, history);
        if (choice.forecast && !choice.forecast->rests_on_upper_bounds(resource))
            beyond_request[resource] = choice.forecast->chance_above(job.request[resource]);
        choose(choice, sizing.wager.bets[resource], history, job, resource, relatives, rules);
        if (choice.rationale == Rationale::oversized) {
            if (!breaker_open) breaker_open = rules.cuts_in_flight + job.tasks > cuts_allowed(history, job);
            if (*breaker_open) {
                choice.limit = choice.advised = job.request[resource];
                choice.rationale = Rationale::breaker;
            }
        }
        sizing.limits.set(resource, choice.limit);
        sizing.cut = sizing.cut || choice.limit < job.request[resource];
    }
    // The wrapper has no model until the first sync.
    if (!model.classifier.layers.empty())
        sizing.wager.outcome = forecast_outcome(model.classifier, history.track_record(),
                                                outcome_features(job, relatives, history), beyond_request);
    sizing.cpu_use = forecast_cpu_use(job, relatives);
    for (const Relative& relative : relatives) sizing.kin += relative.kinship >= family_kinship ? 1 : 0;
    return sizing;
}

void settle_wager(History& history, const Wager& wager, const Run& run) {
    if (const auto outcome = outcome_as_requested(run)) learn_outcome(history.track_record(), wager.outcome, *outcome);
    for (const Resource resource : all_resources)
        score_experts(history.track_record(), resource, wager.bets[resource], evidence_of(run, resource));
}

} // namespace sfit
