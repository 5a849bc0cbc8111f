#pragma once

#include "policy/forecast/need.hpp"

#include <functional>

namespace sfit {

/// A refined network against the one in use, on jobs later than any that it was trained on.
struct Comparison {
    size_t held_back = 0; ///< zero if there were too few jobs to try
    double loss_before = 0;
    double loss_after = 0;
    bool won = false;
};

struct FineTuning {
    Model model; ///< `in_use`, with the parts that won
    Comparison need;
    Comparison outcome;
};

/// Trains on from `base` with the older four fifths of usable_runs(), and judges by the rest.
FineTuning fine_tune(const Model& base, const Model& in_use, const std::vector<Run>& runs,
                     const std::function<void(double)>& progress);

} // namespace sfit
