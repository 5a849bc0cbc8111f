#pragma once

#include "policy/history/user_stats.hpp"

#include <cstdint>

namespace sfit {

/// The models that compete to forecast a user's outcomes.
enum class Contender { classifier, naive_bayes, regression, need_tail };
constexpr size_t contender_count = 4;

constexpr size_t regression_inputs = 20;
constexpr size_t bayes_symptoms = 8;
constexpr size_t symptom_values = 8;

/// The forecasts of need that compete for a user's trust.
enum class Expert { network, largest_use, largest_share, high_percentile };
constexpr size_t expert_count = 4;

/// What the online models have learned of one user, and how well each model has served them.
struct TrackRecord {
    std::array<std::array<float, regression_inputs>, outcome_count> regression{}; ///< corrections to the classifier
    std::array<std::array<Chances, symptom_values>, bayes_symptoms> symptom_counts{};
    Chances outcome_counts{};
    std::array<FadingMean, contender_count> log_loss{};
    PerResource<std::array<FadingMean, expert_count>> expert_cost{};
};

} // namespace sfit
