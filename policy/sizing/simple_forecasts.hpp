#pragma once

#include "policy/sizing/cost.hpp"

namespace sfit {

std::string_view name_of(Expert expert);

/// A simple expert's forecast from the job's family, with a part of the `network`'s for its tail; nothing
/// if too few of them have shown their need.
std::optional<Forecast> expert_forecast(Expert expert, const Job& job, Resource resource,
                                        const std::vector<Relative>& relatives, const Mixture& network);

/// The limits that each expert would have set, kept until the job ends.
struct ExpertBets {
    std::array<double, expert_count> limits{}; ///< all zero where there was no contest
    Prices prices;
    double request = 0;
    double stake = 0; ///< the job's reservation against its owner's usual one
};

/// The expert whose limits have cost this user least; the network unless another leads clearly.
Expert trusted_expert(const TrackRecord& record, Resource resource);

void score_experts(TrackRecord& record, Resource resource, const ExpertBets& bets, Evidence need);

} // namespace sfit
