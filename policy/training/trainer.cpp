// The only file that includes tiny-dnn.
#include "policy/training/trainer.hpp"

#include <tiny_dnn/tiny_dnn.h>

#include <random>

namespace sfit {
namespace {

using tiny_dnn::vec_t;

/// A "loss" whose target is the gradient itself.
struct GivenGradient {
    static tiny_dnn::float_t f(const vec_t& /*output*/, const vec_t& /*target*/) { return 0; }
    static vec_t df(const vec_t& /*output*/, const vec_t& target) { return target; }
};

/// fit() resets its optimiser on every call, which would discard Adam's moments at each step.
struct ContinuingAdam : tiny_dnn::adam {
    void reset() override {}
};

/// tiny-dnn keeps a weight gradient per sample, so a large batch falls out of the cache. Its
/// batches are therefore small, and this optimiser adds them up for one step of Adam.
class SummingOptimiser : public tiny_dnn::optimizer {
public:
    static constexpr size_t batch_size = 32;

    void update(const vec_t& mean_gradient, vec_t& weights, bool /*parallel*/) override {
        auto sum = std::ranges::find_if(sums_, [&](const Sum& s) { return s.weights == &weights; });
        if (sum == sums_.end()) sum = sums_.insert(sum, {&weights, vec_t(weights.size()), {}});
        for (size_t i = 0; i < weights.size(); ++i) sum->gradient[i] += mean_gradient[i] * batch_size;
    }

    void apply(float learning_rate, float weight_decay) {
        for (Sum& sum : sums_) {
            for (auto& weight : *sum.weights) weight *= 1 - learning_rate * weight_decay;
            sum.adam.alpha = learning_rate;
            sum.adam.update(sum.gradient, *sum.weights, false);
            std::fill(sum.gradient.begin(), sum.gradient.end(), 0);
        }
    }

private:
    struct Sum {
        vec_t* weights;
        vec_t gradient;
        ContinuingAdam adam;
    };
    std::vector<Sum> sums_;
};

/// One vector per sample, padded with zeros to whole batches.
std::vector<vec_t> rows_of(const std::vector<float>& values, int width) {
    std::vector<vec_t> rows;
    for (auto row = values.begin(); row != values.end(); row += width) rows.emplace_back(row, row + width);
    while (rows.size() % SummingOptimiser::batch_size != 0) rows.emplace_back(static_cast<size_t>(width));
    return rows;
}

} // namespace

Network random_network(const std::vector<int>& sizes, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    Network network;
    for (size_t i = 1; i < sizes.size(); ++i) {
        Layer layer{.inputs = sizes[i - 1], .outputs = sizes[i]};
        // He's range, and a quiet last layer so that training starts from the anchors.
        const double range = std::sqrt(6.0 / layer.inputs) * (i + 1 == sizes.size() ? 0.05 : 1);
        for (int weight = 0; weight < layer.inputs * layer.outputs; ++weight)
            layer.weights.push_back(static_cast<float>(range * (std::ldexp(static_cast<double>(random()), -63) - 1)));
        layer.biases.resize(static_cast<size_t>(layer.outputs));
        network.layers.push_back(std::move(layer));
    }
    return network;
}

struct Trainer::State {
    Network shape;
    tiny_dnn::network<tiny_dnn::sequential> network;
    SummingOptimiser optimiser;
};

Trainer::Trainer(const Network& start) : state_(std::make_unique<State>()) {
    using tiny_dnn::fully_connected_layer;
    state_->shape = start;
    auto& network = state_->network;
    for (const Layer& layer : start.layers) {
        const auto inputs = static_cast<tiny_dnn::serial_size_t>(layer.inputs);
        const auto outputs = static_cast<tiny_dnn::serial_size_t>(layer.outputs);
        if (&layer == &start.layers.back())
            network << fully_connected_layer<tiny_dnn::activation::identity>(inputs, outputs);
        else
            network << fully_connected_layer<tiny_dnn::activation::leaky_relu>(inputs, outputs);
    }
    network.init_weight();
    for (size_t i = 0; i < start.layers.size(); ++i) {
        const Layer& layer = start.layers[i];
        network[i]->weights()[0]->assign(layer.weights.begin(), layer.weights.end());
        network[i]->weights()[1]->assign(layer.biases.begin(), layer.biases.end());
    }
}

Trainer::~Trainer() = default;

void Trainer::step(const std::vector<float>& samples, const std::vector<float>& gradients, float learning_rate,
                   float weight_decay) {
    if (samples.empty()) return;
    const auto& layers = state_->shape.layers;
    state_->network.fit<GivenGradient>(state_->optimiser, rows_of(samples, layers.front().inputs),
                                       rows_of(gradients, layers.back().outputs), SummingOptimiser::batch_size, 1);
    state_->optimiser.apply(learning_rate, weight_decay);
}

Network Trainer::network() const {
    Network result = state_->shape;
    for (size_t i = 0; i < result.layers.size(); ++i) {
        const auto trained = state_->network[i]->weights();
        result.layers[i].weights.assign(trained[0]->begin(), trained[0]->end());
        result.layers[i].biases.assign(trained[1]->begin(), trained[1]->end());
    }
    return result;
}

std::vector<float> Trainer::predict(const std::vector<float>& sample) {
    const vec_t output = state_->network.predict(vec_t(sample.begin(), sample.end()));
    return {output.begin(), output.end()};
}

} // namespace sfit
