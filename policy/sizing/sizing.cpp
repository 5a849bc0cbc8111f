#include "policy/sizing/sizing.hpp"

#include "policy/base/numbers.hpp"
#include "policy/base/text.hpp"
#include "policy/sizing/cost.hpp"
#include "policy/sizing/guardrails.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"advise", "protect", "fit"};

/// Where runs complete without being measured, the networks see only the kills among them.
bool sees_only_kills(const std::vector<SimilarJob>& similar_jobs, Resource resource) {
    const auto need_of = [&](const SimilarJob& similar) -> const Evidence& {
        return similar.past->observed[resource].need;
    };
    return std::ranges::none_of(similar_jobs, &Evidence::measured, need_of) &&
           std::ranges::any_of(similar_jobs, &Evidence::is_bounded, need_of);
}

/// The family's jobs alone, once the probe has measured enough of them for a cut. The user's other jobs would only blur
/// that, since their peaks may be page cache.
std::vector<SimilarJob> telling_of_memory(std::vector<SimilarJob> similar_jobs) {
    const auto is_sampled = [](const SimilarJob& similar) { return similar.is_of_family() && similar.past->sampled; };
    if (std::ranges::count_if(similar_jobs, is_sampled) >= numbers::runs_before_a_cut)
        std::erase_if(similar_jobs, [](const SimilarJob& similar) { return !similar.is_of_family(); });
    return similar_jobs;
}

/// Gives each resource its forecast. The networks give its shape, and the outcome models its chance of exceeding the
/// request, so that the two cannot disagree.
void forecast(Sizing& sizing, const Model& model, const History& history, const Job& job,
              const std::vector<SimilarJob>& similar_jobs, bool watched) {
    PerResource<double> risks;
    PerResource<double> for_any_task{1, 1}; // the outcome models know only whether any task of an array ran out
    for (const Resource resource : all_resources) {
        if (similar_jobs.empty() || job.request[resource] <= 0) continue;
        Forecast& need = sizing.choices[resource].forecast.emplace(
            forecast_need(model, job, resource,
                          resource == Resource::memory ? telling_of_memory(similar_jobs) : similar_jobs, history));
        const double of_worst_task = need.chance_above(need.request);
        if (watched) need.spread_over_tasks(resource);
        if (of_worst_task > 0) for_any_task[resource] = need.chance_above(need.request) / of_worst_task;
        if (!need.rests_on_upper_bounds(resource) && !sees_only_kills(similar_jobs, resource))
            risks[resource] = need.chance_above(need.request);
    }
    OutcomeForecast& outcome = sizing.outcome =
        forecast_outcome(model.classifier, history.model_scores(), outcome_features(job, similar_jobs, history), risks);
    for (const Resource resource : all_resources) {
        auto& need = sizing.choices[resource].forecast;
        const double by_outcomes =
            for_any_task[resource] *
            outcome[resource == Resource::time ? JobOutcome::timeout : JobOutcome::out_of_memory];
        // The outcome models know nothing of invocations and inputs.
        const bool proven =
            job.identity.invocation != 0 && guardrails_for(job, resource, similar_jobs, watched).proven_by != nullptr;
        risks[resource] = proven ? std::max(risks[resource], by_outcomes) : by_outcomes;
        if (need && need->rests_on_upper_bounds(resource))
            risks[resource] = std::min(risks[resource], need->chance_above(need->request));
        else if (need)
            need->set_risk(risks[resource]);
    }
    outcome.set_risks(risks);
}

void choose(Choice& choice, const History& history, const Job& job, Resource resource,
            const std::vector<SimilarJob>& similar_jobs, const SizingRules& rules) {
    const double request = job.request[resource];
    const Bounds& bounds = rules.bounds[resource];
    choice.limit = choice.advised = request;
    if (request <= 0 || bounds.fixed) return;
    const Guardrails guardrails = guardrails_for(job, resource, similar_jobs, rules.watched);
    const bool has_forecast = choice.forecast && !choice.forecast->anchors.empty();
    if (!has_forecast && guardrails.proven_by == nullptr) {
        choice.rationale = Rationale::no_history;
        return;
    }
    const double lowest = std::min(request, std::max(bounds.floor, guardrails.floor));
    const bool guesses = has_forecast && guardrails.may_raise;
    const double highest = guesses ? std::max(request * numbers::largest_guess, guardrails.proven_limit) : request;
    const Prices prices = prices_for(job, resource, history.user_stats(), rules.kill_budget);
    const double cheapest =
        has_forecast ? cheapest_limit(*choice.forecast, resource, prices, lowest, highest) : request;
    const double wanted = choice.wanted = bounds.round_up(std::max(cheapest, guardrails.proven_limit));

    choice.rationale = guardrails.by_design ? Rationale::by_design : Rationale::fits;
    choice.proven_by = guardrails.proven_by;
    if (std::max(cheapest, guardrails.proven_limit) > request) {
        choice.advised = std::max(request, bounds.cap(std::min(wanted, request * rules.max_boost)));
        choice.rationale = choice.advised == request ? Rationale::at_ceiling
                           : guardrails.proven_by    ? Rationale::outgrew
                                                     : Rationale::at_risk;
    } else if (wanted * numbers::least_change <= request) {
        choice.advised = wanted;
        choice.rationale = Rationale::oversized;
    }
}

/// The core-seconds that a kill by a cut of this resource would lose.
double work_at_stake(const Choice& time, const Job& job, Resource resource) {
    if (resource == Resource::time) return job.cpus * time.advised;
    const double run = time.forecast ? std::min(time.forecast->quantile(0.5), time.advised) : time.advised;
    return job.cpus * run * numbers::work_before_oom;
}

Sizing size_among(const Model& model, const History& history, const Job& job, const SizingRules& rules,
                  const std::vector<SimilarJob>& similar_jobs) {
    Sizing sizing;
    // The wrapper has no model until the first sync.
    if (!model.classifier.layers.empty()) forecast(sizing, model, history, job, similar_jobs, rules.watched);
    for (const Resource resource : all_resources)
        choose(sizing.choices[resource], history, job, resource, similar_jobs, rules);
    for (const Resource resource : all_resources) {
        Choice& choice = sizing.choices[resource];
        const double request = job.request[resource];
        if (choice.rationale == Rationale::oversized &&
            rules.cuts_in_flight + job.array_size > cuts_allowed(history, job, resource,
                                                                 work_at_stake(sizing.choices.time, job, resource),
                                                                 rules.kill_budget)) {
            choice.advised = request;
            choice.rationale = Rationale::too_many_cuts;
        }
        if (rules.mode == Mode::fit || (rules.mode == Mode::protect && choice.advised > request))
            choice.limit = choice.advised;
        sizing.limits.set(resource, choice.limit);
        sizing.cut = sizing.cut || choice.limit < request;
    }
    sizing.cpu_use = forecast_cpu_use(job, similar_jobs);
    sizing.family_jobs = static_cast<int>(std::ranges::count_if(similar_jobs, &SimilarJob::is_of_family));
    return sizing;
}

} // namespace

std::string_view name_of(Mode mode) { return mode_names.at(static_cast<size_t>(mode)); }

std::optional<Mode> mode_named(std::string_view name) { return enum_named<Mode>(mode_names, name); }

Sizing size_job(const Model& model, const History& history, const Job& job, const SizingRules& rules) {
    return size_among(model, history, job, rules, history.similar_jobs(job));
}

Resources size_again(const Model& model, const History& history, Job job, SizingRules rules, const Resources& limits,
                     Instant now) {
    const auto similar_jobs = history.similar_jobs(job);
    const auto is_news = [&](const SimilarJob& similar) {
        return similar.is_of_family() && similar.past->ended >= job.submitted;
    };
    if (std::ranges::none_of(similar_jobs, is_news)) return limits;
    job.submitted = now;
    // Its cut is in flight already, so only new evidence can take that back.
    job.array_size = 1;
    rules.cuts_in_flight = 0;
    rules.watched = true;
    const Resources wanted = size_among(model, history, job, rules, similar_jobs).limits;
    Resources raised = limits;
    for (const Resource resource : all_resources)
        if (wanted[resource] >= numbers::least_change * limits[resource]) raised.set(resource, wanted[resource]);
    return raised;
}

void score_outcome(History& history, const OutcomeForecast& forecast, const Run& run) {
    if (const auto outcome = outcome_as_requested(run)) learn_outcome(history.model_scores(), forecast, *outcome);
}

} // namespace sfit
