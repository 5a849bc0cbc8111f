#include "policy/likelihood.hpp"

#include <cmath>

namespace sfit {
namespace {

constexpr double half_band = 0.04;
constexpr double least_chance = 1e-9;

/// One component's chance of the observation, with its derivatives.
struct Chance {
    double value = 0;
    double by_centre = 0;
    double by_width = 0;
};

Chance chance_above(const Mixture::Component& component, double log_ratio) {
    const double z = (log_ratio - component.centre) / component.width;
    const double above = 1 / (1 + std::exp(z));
    const double density = above * (1 - above) / component.width;
    return {above, density, density * z};
}

Chance chance_of(const Mixture::Component& component, Observation observation) {
    if (observation.lower_bound) return chance_above(component, observation.log_ratio);
    const Chance low = chance_above(component, observation.log_ratio - half_band);
    const Chance high = chance_above(component, observation.log_ratio + half_band);
    return {low.value - high.value, low.by_centre - high.by_centre, low.by_width - high.by_width};
}

} // namespace

double surprise(const Mixture& mixture, Observation observation) {
    double total = least_chance;
    for (const auto& component : mixture.components())
        total += component.weight * chance_of(component, observation).value;
    return -std::log(total);
}

OutputGradients output_gradients(std::span<const Anchor> anchors, std::span<const float> pair_output,
                                 std::span<const float> prior_output, Observation observation) {
    const Mixture mixture = mixture_of(anchors, pair_output, prior_output);
    const auto& components = mixture.components();
    std::vector<Chance> chances;
    double total = least_chance;
    for (const auto& component : components) {
        chances.push_back(chance_of(component, observation));
        total += component.weight * chances.back().value;
    }

    OutputGradients gradients{.surprise = -std::log(total)};
    for (size_t i = 0; i < components.size(); ++i) {
        const double scale = -components[i].weight / total;
        const auto by_centre = static_cast<float>(scale * chances[i].by_centre);
        auto& output = i < anchors.size() ? gradients.pair : gradients.prior;
        output.push_back(static_cast<float>(scale * (chances[i].value - total)));
        output.push_back(by_centre);
        output.push_back(static_cast<float>(scale * chances[i].by_width * (components[i].width - narrowest_width)));
        if (i >= anchors.size()) continue;
        const float absolute = 1 / (1 + std::exp(-pair_output[i * pair_outputs + 3]));
        output.push_back(by_centre * (anchors[i].absolute - anchors[i].share) * absolute * (1 - absolute));
    }
    return gradients;
}

} // namespace sfit
