#include "policy/sizing/simple_forecasts.hpp"

#include "policy/history/similarity.hpp"

#include <algorithm>
#include <cmath>

namespace sfit {

std::string_view name_of(Expert expert) {
    return std::array{"network", "largest_use", "largest_share", "high_percentile"}.at(static_cast<size_t>(expert));
}

std::optional<Forecast> expert_forecast(Expert expert, const Job& job, Resource resource,
                                        const std::vector<SimilarJob>& similar_jobs, const Mixture& network) {
    constexpr size_t fewest = 3;
    const size_t most = expert == Expert::high_percentile ? similar_jobs.size() : 5;
    const double request = job.request[resource];
    std::vector<std::pair<double, const PastJob*>> shares;
    for (const SimilarJob& similar : similar_jobs) {
        const PastJob& past = *similar.past;
        const Evidence::Kind kind = past.observed[resource].need.kind();
        if (shares.size() == most || similar.similarity < family_similarity || kind < Evidence::Kind::killed) continue;
        const double need = scaled_need(job, similar, resource) * (kind == Evidence::Kind::killed ? 1.5 : 1);
        shares.emplace_back(need / (expert == Expert::largest_share && past.job.request[resource] > 0
                                        ? past.job.request[resource]
                                        : request),
                            &past);
    }
    if (shares.size() < fewest) return std::nullopt;
    const auto chosen =
        shares.begin() + static_cast<std::ptrdiff_t>(expert == Expert::high_percentile ? shares.size() / 10 : 0);
    std::nth_element(shares.begin(), chosen, shares.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });

    // Most likely the job stays near that mark; otherwise it may need anything up to its request.
    const auto mark = static_cast<float>(std::clamp(std::log(chosen->first), -40.0, 40.0));
    constexpr float far_off = 0.02F;
    // A few runs cannot tell how often a family has an outlier, which the network has learned from many. They tell
    // still less of a request that the family has not yet run with.
    const bool has_repeat = std::ranges::any_of(similar_jobs, [&](const SimilarJob& similar) {
        return similar.is_repeat && similar.past->observed[resource].need.kind() == Evidence::Kind::measured;
    });
    const float network_weight = has_repeat ? 0.22F : 0.5F;
    std::vector<Mixture::Component> components{{(1 - network_weight) * (1 - far_off), mark, 0.28F},
                                               {(1 - network_weight) * far_off, mark / 2, 0.05F + std::abs(mark) / 8}};
    for (const auto& [weight, centre, width] : network.components())
        components.push_back({network_weight * weight, centre, width});
    return Forecast{request, Mixture(std::move(components)), {{mark, mark, chosen->second}}};
}

Expert trusted_expert(const ModelScores& record, Resource resource) {
    const auto& costs = record.expert_cost[resource];
    const auto best = std::ranges::min_element(costs, [](const auto& a, const auto& b) { return a.value < b.value; });
    const double lead = 0.02 + 0.05 / std::sqrt(1 + best->count);
    return best->value < costs[0].value * (1 - lead) ? static_cast<Expert>(best - costs.begin()) : Expert::network;
}

void score_experts(ModelScores& record, Resource resource, const ExpertLimits& expert_limits, Evidence need) {
    if (expert_limits.limits[0] <= 0 || need.kind() < Evidence::Kind::killed) return;
    // After a kill, every limit up to the bound would have failed, and nothing is known of the others.
    const double needed = need.amount() * (need.kind() == Evidence::Kind::killed ? 1.001 : 1);
    for (size_t expert = 0; expert < expert_count; ++expert) {
        const double limit = expert_limits.limits.at(expert);
        const double killed = limit < needed ? 1 : 0;
        const double cost = expert_limits.prices.cost(limit / expert_limits.request, killed,
                                                      needed <= expert_limits.request ? killed : 0);
        record.expert_cost[resource].at(expert).add(expert_limits.weight * cost, 300);
    }
}

} // namespace sfit
