#pragma once

#include "policy/forecast/network.hpp"

#include <cstdint>
#include <memory>

namespace sfit {

/// Random starting weights for layers of these sizes, the inputs first.
Network random_network(const std::vector<int>& sizes, std::uint64_t seed);

/// Trains one network with tiny-dnn's back-propagation and Adam, on a loss that the caller differentiates.
class Trainer {
public:
    explicit Trainer(const Network& start);
    Trainer(const Trainer&) = delete;
    Trainer& operator=(const Trainer&) = delete;
    ~Trainer();

    /// One step. `gradients` holds d(loss)/d(output) for each sample; the batch's loss is their sum.
    void step(const std::vector<float>& samples, const std::vector<float>& gradients, float learning_rate,
              float weight_decay);

    Network network() const;

    /// tiny-dnn's own evaluation of one sample, which Network::evaluate must match.
    std::vector<float> predict(const std::vector<float>& sample);

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace sfit
