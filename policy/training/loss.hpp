#pragma once

#include "policy/forecast/need.hpp"

namespace sfit {

/// How a job turned out, as log(need / request).
struct Observation {
    enum class Need { near, above, below };
    float log_ratio = 0;
    /// Above, if the run was killed there; below, if that is only an upper bound.
    Need need = Need::near;
};

/// Minus the log of the observation's chance. Near means within 4%.
double log_loss(const Mixture& mixture, Observation observation);

/// One part of a forecast's loss.
struct LossTerm {
    Observation answer;
    float weight = 1;
};

/// What a forecast is marked on: the need itself, and, since limits are set in its upper tail, whether two
/// limits there would have held, below the request or above it. `draw`, from 0 to 1, places them.
std::vector<LossTerm> loss_terms(const Mixture& forecast, Observation observation, double draw);

double loss(const Mixture& mixture, std::span<const LossTerm> terms);

/// The derivatives of loss(mixture_of(anchors, pair_output, prior_output), terms) by each output.
struct OutputGradients {
    std::vector<float> pair;
    std::vector<float> prior;
};
OutputGradients output_gradients(std::span<const Anchor> anchors, std::span<const float> pair_output,
                                 std::span<const float> prior_output, std::span<const LossTerm> terms);

} // namespace sfit
