#pragma once

#include "policy/studies/regression.hpp"
#include "policy/studies/submit_features.hpp"

namespace sfit {

inline constexpr std::array all_penalties{Penalty::none, Penalty::lasso, Penalty::ridge};
std::string_view name_of(Penalty penalty);

/// Scores are on the held-back jobs: R², or for failure the accuracy.
struct RankedFit {
    double strength = 0;
    LinearFit fit;
    std::vector<size_t> best; ///< at most five features, the heaviest first
    double score_of_all = 0;
    double score_of_best = 0; ///< fitted again without the others
};

struct FeatureRanking {
    std::vector<std::vector<double>> training;
    std::vector<std::vector<double>> held_back;
    std::array<RankedFit, all_penalties.size()> fits;
    std::vector<size_t> order; ///< the features that vary, by their mean weight in the three fits
    double score_of_none = 0;  ///< of always predicting the training mean
};

/// Trains on the jobs that had ended when the last 30% began to be submitted, and judges by those. Nothing if
/// either part is too small, or the value never varies.
std::optional<FeatureRanking> rank_features(const FeatureRows& table, Quantity quantity);

} // namespace sfit
