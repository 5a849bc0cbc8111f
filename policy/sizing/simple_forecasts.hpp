#pragma once

#include "policy/sizing/cost.hpp"

namespace sfit {

std::string_view name_of(Expert expert);

/// A simple expert's forecast from the job's family, with a part of the `network`'s for its tail; nothing
/// if too few of them have shown their need.
std::optional<Forecast> expert_forecast(Expert expert, const Job& job, Resource resource,
                                        const std::vector<SimilarJob>& similar_jobs, const Mixture& network);

/// The limits that each expert would have set, kept until the job ends.
struct ExpertLimits {
    std::array<double, expert_count> limits{}; ///< all zero where the experts were not compared
    Prices prices;
    double request = 0;
    double weight = 0; ///< the job's reservation against its owner's usual one
};

/// The expert whose limits have cost this user least; the network unless another leads clearly.
Expert trusted_expert(const ModelScores& record, Resource resource);

void score_experts(ModelScores& record, Resource resource, const ExpertLimits& expert_limits, Evidence need);

} // namespace sfit
