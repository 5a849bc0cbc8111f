#pragma once

#include "policy/forecast.hpp"

namespace sfit {

/// How a job turned out, as log(need / request).
struct Observation {
    float log_ratio = 0;
    bool lower_bound = false; ///< the run was killed there
};

/// Minus the log of the chance of a ±4% band around a measured need, or of exceeding a lower bound.
double surprise(const Mixture& mixture, Observation observation);

/// The derivatives of surprise(mixture_of(anchors, pair_output, prior_output)) by each output.
struct OutputGradients {
    std::vector<float> pair;
    std::vector<float> prior;
    double surprise = 0;
};
OutputGradients output_gradients(std::span<const Anchor> anchors, std::span<const float> pair_output,
                                 std::span<const float> prior_output, Observation observation);

} // namespace sfit
