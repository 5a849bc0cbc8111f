#pragma once

#include "policy/forecast/network.hpp"
#include "policy/forecast/outcome_features.hpp"

namespace sfit {

std::string_view name_of(JobOutcome outcome);
std::string_view name_of(Contender contender);

Chances softmax(const Chances& logits);

/// How a job will end under the limits that its owner asked for, with what it takes to learn from the result.
struct OutcomeForecast {
    Chances chances{};
    Contender answered_by = Contender::classifier; ///< the one that weighs most in `chances`
    std::array<Chances, contender_count> contenders{};
    std::array<float, regression_inputs> regressors{};
    std::array<std::uint8_t, bayes_symptoms> symptoms{};

    float operator[](JobOutcome outcome) const { return chances.at(static_cast<size_t>(outcome)); }
};

/// The models' forecasts, weighted by their recent log loss for this user. `beyond_request` is the
/// need forecasts' chance that each limit is too low.
OutcomeForecast forecast_outcome(const Network& classifier, const TrackRecord& record, const OutcomeFeatures& features,
                                 PerResource<double> beyond_request);

void learn_outcome(TrackRecord& record, const OutcomeForecast& forecast, JobOutcome outcome);

} // namespace sfit
