#include "policy/sizing.hpp"

#include "policy/precedent.hpp"
#include "policy/pricing.hpp"

#include <algorithm>
#include <cmath>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"advise", "protect", "fit"};

/// A smaller cut is not worth a user's attention.
constexpr double largest_cut_share = 0.9;

Choice choose(const Model& model, const History& history, const Job& job, Resource resource,
              const std::vector<Relative>& relatives, const SizingRules& rules) {
    const double request = job.request[resource];
    const Bounds& bounds = rules.bounds[resource];
    Choice choice{.limit = request, .advised = request};
    if (request <= 0) return choice;
    if (!relatives.empty()) choice.forecast = forecast_need(model, job, resource, relatives, history.ledger());
    if (bounds.fixed) return choice;
    if (!choice.forecast || choice.forecast->anchors.empty()) {
        choice.rationale = Rationale::no_history;
        return choice;
    }

    const Precedent precedent = precedent_for(job, resource, relatives, history.ledger());
    const double lowest = std::min(request, std::max(bounds.floor, precedent.floor));
    const double highest = precedent.may_raise ? request * rules.max_boost : request;
    const Prices prices = prices_for(job, resource, history.ledger(), rules.kill_budget);
    const double wanted = std::max(cheapest_limit(*choice.forecast, prices, lowest, highest), precedent.proven_limit);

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
    return choice;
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
    for (const Resource resource : all_resources) {
        Choice& choice = sizing.choices[resource] = choose(model, history, job, resource, relatives, rules);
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
    return sizing;
}

} // namespace sfit
