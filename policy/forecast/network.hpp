#pragma once

#include <cmath>
#include <vector>

namespace sfit {

/// In the networks' precision.
inline float log_of(double value) { return std::log(static_cast<float>(value)); }

struct Layer {
    int inputs = 0;
    int outputs = 0;
    std::vector<float> weights; ///< weights[input * outputs + output]
    std::vector<float> biases;
};

/// A fully connected network as plain weights: leaky ReLU between layers, none after the last.
struct Network {
    std::vector<Layer> layers;

    /// Whether the layers fit each other and these sizes, and every weight is finite.
    bool has_shape(int inputs, int outputs) const;

    /// Evaluates a batch. Each sample's values are adjacent, in the input and in the result.
    std::vector<float> evaluate(const std::vector<float>& samples) const;
};

} // namespace sfit
