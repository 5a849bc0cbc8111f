#include "policy/sizing/sizing.hpp"

#include "policy/base/text.hpp"
#include "policy/sizing/cost.hpp"
#include "policy/sizing/guardrails.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"advise", "protect", "fit"};

/// A smaller cut is not worth a user's attention.
constexpr double largest_cut_share = 0.9;

/// Lets each expert name its limit, and returns that of the one to trust, whose forecast `choice` then holds.
double consult_experts(Choice& choice, ExpertLimits& expert_limits, const History& history, const Job& job,
                       const std::vector<SimilarJob>& similar_jobs, double lowest, double highest) {
    const Resource resource = expert_limits.prices.resource;
    const Expert trusted = trusted_expert(history.model_scores(), resource);
    const double networks = cheapest_limit(*choice.forecast, expert_limits.prices, lowest, highest);
    expert_limits.limits[0] = networks;
    std::optional<Forecast> followed;
    for (const Expert expert : {Expert::largest_use, Expert::largest_share, Expert::high_percentile}) {
        auto forecast = expert_forecast(expert, job, resource, similar_jobs, choice.forecast->mixture);
        if (!forecast) {
            expert_limits.limits = {};
            return networks;
        }
        expert_limits.limits.at(static_cast<size_t>(expert)) =
            cheapest_limit(*forecast, expert_limits.prices, lowest, highest);
        if (expert == trusted) followed = std::move(forecast);
    }
    if (followed) choice.forecast = std::move(followed);
    choice.expert = trusted;
    return expert_limits.limits.at(static_cast<size_t>(trusted));
}

/// `choice` comes with the network's forecast, if there is one.
void choose(Choice& choice, ExpertLimits& expert_limits, const History& history, const Job& job, Resource resource,
            const std::vector<SimilarJob>& similar_jobs, const SizingRules& rules) {
    const double request = job.request[resource];
    const Bounds& bounds = rules.bounds[resource];
    choice.limit = choice.advised = request;
    if (request <= 0 || bounds.fixed) return;
    if (!choice.forecast || choice.forecast->anchors.empty()) {
        choice.rationale = Rationale::no_history;
        return;
    }

    const UserStats& user_stats = history.user_stats();
    const int cuts_in_flight = rules.cuts_in_flight + job.array_size - 1;
    const Guardrails guardrails = guardrails_for(job, resource, similar_jobs, user_stats, cuts_in_flight);
    const double lowest = std::min(request, std::max(bounds.floor, guardrails.floor));
    const double highest = guardrails.may_raise ? request * rules.max_boost : request;
    const double usual = user_stats.resource_stats[resource].reservation.value;
    expert_limits = {.prices = prices_for(job, resource, user_stats, rules.kill_budget, cuts_in_flight),
                     .request = request,
                     .weight = usual > 0 ? reservation(job, resource, request) / usual : 1};
    const double wanted = std::max(consult_experts(choice, expert_limits, history, job, similar_jobs, lowest, highest),
                                   guardrails.proven_limit);

    choice.rationale = guardrails.by_design ? Rationale::by_design : Rationale::fits;
    choice.proven_by = guardrails.proven_by;
    if (wanted > request) {
        choice.advised = std::max(request, bounds.cap(std::min(bounds.round_up(wanted), request * rules.max_boost)));
        choice.rationale = choice.advised == request ? Rationale::at_ceiling
                           : guardrails.proven_by    ? Rationale::outgrew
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

std::optional<Mode> mode_named(std::string_view name) { return enum_named<Mode>(mode_names, name); }

Sizing size_job(const Model& model, const History& history, const Job& job, const SizingRules& rules) {
    const auto similar_jobs = history.similar_jobs(job);
    Sizing sizing;
    std::optional<bool> too_many_cuts;
    PerResource<double> beyond_request;
    for (const Resource resource : all_resources) {
        Choice& choice = sizing.choices[resource];
        if (!similar_jobs.empty() && job.request[resource] > 0)
            choice.forecast = forecast_need(model, job, resource, similar_jobs, history);
        if (choice.forecast && !choice.forecast->rests_on_upper_bounds(resource))
            beyond_request[resource] = choice.forecast->chance_above(job.request[resource]);
        choose(choice, sizing.predictions.expert_limits[resource], history, job, resource, similar_jobs, rules);
        if (choice.rationale == Rationale::oversized) {
            if (!too_many_cuts) too_many_cuts = rules.cuts_in_flight + job.array_size > cuts_allowed(history, job);
            if (*too_many_cuts) {
                choice.limit = choice.advised = job.request[resource];
                choice.rationale = Rationale::too_many_cuts;
            }
        }
        sizing.limits.set(resource, choice.limit);
        sizing.cut = sizing.cut || choice.limit < job.request[resource];
    }
    // The wrapper has no model until the first sync.
    if (!model.classifier.layers.empty())
        sizing.predictions.outcome = forecast_outcome(model.classifier, history.model_scores(),
                                                      outcome_features(job, similar_jobs, history), beyond_request);
    sizing.cpu_use = forecast_cpu_use(job, similar_jobs);
    for (const SimilarJob& similar : similar_jobs)
        sizing.family_jobs += similar.similarity >= family_similarity ? 1 : 0;
    return sizing;
}

void score_predictions(History& history, const Predictions& predictions, const Run& run) {
    if (const auto outcome = outcome_as_requested(run))
        learn_outcome(history.model_scores(), predictions.outcome, *outcome);
    for (const Resource resource : all_resources)
        score_experts(history.model_scores(), resource, predictions.expert_limits[resource],
                      evidence_of(run, resource));
}

} // namespace sfit
