#pragma once

#include "policy/history/history.hpp"

namespace sfit {

constexpr int outcome_inputs = 107;

/// The recent sequence of outcomes of the job's repeats, of its application, and of its owner's other
/// jobs, as each model takes them.
struct OutcomeFeatures {
    std::vector<float> inputs; ///< outcome_inputs of them, for the classifier
    std::array<float, regression_inputs> regressors{};
    std::array<std::uint8_t, bayes_features> categories{};
};

OutcomeFeatures outcome_features(const Job& job, const std::vector<SimilarJob>& similar_jobs, const History& history);

} // namespace sfit
