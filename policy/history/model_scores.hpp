#pragma once

#include "policy/history/user_stats.hpp"

namespace sfit {

/// The models that compete to forecast a user's outcomes.
enum class OutcomeModel { classifier, naive_bayes, regression, need_tail };
constexpr size_t outcome_model_count = 4;

constexpr size_t regression_inputs = 20;
constexpr size_t bayes_features = 8;
constexpr size_t bayes_values = 8;

/// What the online models have learned of one user, and how well each model has served them.
struct ModelScores {
    std::array<std::array<float, regression_inputs>, outcome_count> regression{}; ///< corrections to the classifier
    std::array<std::array<Chances, bayes_values>, bayes_features> category_counts{};
    Chances outcome_counts{};
    std::array<FadingMean, outcome_model_count> log_loss{};
};

} // namespace sfit
