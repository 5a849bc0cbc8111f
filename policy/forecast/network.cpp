#include "policy/forecast/network.hpp"

#include <Eigen/Core>

#include <algorithm>

namespace sfit {

bool Network::has_shape(int inputs, int outputs) const {
    constexpr float largest_weight = 1000; // far above any that training gives, and far below overflow
    const auto sound = [](const std::vector<float>& values, std::int64_t size) {
        return std::ssize(values) == size &&
               std::ranges::all_of(values, [](float x) { return std::abs(x) < largest_weight; });
    };
    for (const Layer& layer : layers) {
        if (layer.inputs != inputs || layer.outputs <= 0 || !sound(layer.biases, layer.outputs) ||
            !sound(layer.weights, std::int64_t{layer.inputs} * layer.outputs))
            return false;
        inputs = layer.outputs;
    }
    return !layers.empty() && inputs == outputs;
}

std::vector<float> Network::evaluate(const std::vector<float>& samples) const {
    using Matrix = Eigen::Map<const Eigen::MatrixXf>;
    constexpr float leak = 0.01F; // tiny-dnn's
    const Eigen::Index count = std::ssize(samples) / layers.front().inputs;
    std::vector<float> values;
    for (const Layer& layer : layers) {
        const float* input = &layer == layers.data() ? samples.data() : values.data();
        std::vector<float> next(static_cast<size_t>(count * layer.outputs));
        Eigen::Map<Eigen::MatrixXf> output(next.data(), layer.outputs, count);
        output.noalias() =
            Matrix(layer.weights.data(), layer.outputs, layer.inputs) * Matrix(input, layer.inputs, count);
        output.colwise() += Eigen::Map<const Eigen::VectorXf>(layer.biases.data(), layer.outputs);
        if (&layer != &layers.back()) output = output.cwiseMax(leak * output);
        values = std::move(next);
    }
    return values;
}

} // namespace sfit
