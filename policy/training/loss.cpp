#include "policy/training/loss.hpp"

#include <algorithm>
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

/// Of the loss, by one component's parameters.
struct Slopes {
    double by_logit = 0;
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
    if (observation.need != Observation::Need::near) {
        const Chance above = chance_above(component, observation.log_ratio);
        if (observation.need == Observation::Need::above) return above;
        return {1 - above.value, -above.by_centre, -above.by_width};
    }
    const Chance low = chance_above(component, observation.log_ratio - half_band);
    const Chance high = chance_above(component, observation.log_ratio + half_band);
    return {low.value - high.value, low.by_centre - high.by_centre, low.by_width - high.by_width};
}

} // namespace

double log_loss(const Mixture& mixture, Observation observation) {
    double total = least_chance;
    for (const auto& component : mixture.components())
        total += component.weight * chance_of(component, observation).value;
    return -std::log(total);
}

std::vector<LossTerm> loss_terms(const Mixture& forecast, Observation observation, double draw) {
    using Need = Observation::Need;
    constexpr double tail = 0.25;
    constexpr double reach = 1.4; // four times as much
    std::vector<LossTerm> terms{{observation, 0.3F}};
    constexpr double first = -4.4;
    constexpr double step = 0.12;
    const auto chances = forecast.chances_above(first, step, 60);
    const auto start = std::ranges::find_if(chances, [](double chance) { return chance <= tail; });
    const double lowest = first + step * static_cast<double>(start - chances.begin());
    const double span = std::max(-lowest, reach);
    for (const double depth : {draw / 2, (1 + draw) / 2}) {
        const auto limit = static_cast<float>(lowest + span * depth);
        // A bound answers only on its own side.
        const Need answer = observation.log_ratio > limit ? Need::above : Need::below;
        if (observation.need == Need::near || observation.need == answer) terms.push_back({{limit, answer}, 0.4F});
    }
    return terms;
}

double loss(const Mixture& mixture, std::span<const LossTerm> terms) {
    double total = 0;
    for (const auto& [answer, weight] : terms) total += weight * log_loss(mixture, answer);
    return total;
}

OutputGradients output_gradients(std::span<const Anchor> anchors, std::span<const float> pair_output,
                                 std::span<const float> prior_output, std::span<const LossTerm> terms) {
    const Mixture mixture = mixture_of(anchors, pair_output, prior_output);
    const auto& components = mixture.components();
    std::vector<Chance> chances(components.size());
    std::vector<Slopes> slopes(components.size());
    for (const auto& [answer, weight] : terms) {
        double total = least_chance;
        for (size_t i = 0; i < components.size(); ++i) {
            chances[i] = chance_of(components[i], answer);
            total += components[i].weight * chances[i].value;
        }
        for (size_t i = 0; i < components.size(); ++i) {
            const double scale = -weight * components[i].weight / total;
            slopes[i].by_logit += scale * (chances[i].value - total);
            slopes[i].by_centre += scale * chances[i].by_centre;
            slopes[i].by_width += scale * chances[i].by_width;
        }
    }

    OutputGradients gradients;
    for (size_t i = 0; i < components.size(); ++i) {
        const auto by_centre = static_cast<float>(slopes[i].by_centre);
        auto& output = i < anchors.size() ? gradients.pair : gradients.prior;
        output.push_back(static_cast<float>(slopes[i].by_logit));
        output.push_back(by_centre);
        output.push_back(static_cast<float>(slopes[i].by_width * (components[i].width - narrowest_width)));
        if (i >= anchors.size()) continue;
        const float absolute = 1 / (1 + std::exp(-pair_output[i * pair_outputs + 3]));
        output.push_back(by_centre * (anchors[i].absolute - anchors[i].share) * absolute * (1 - absolute));
    }
    return gradients;
}

} // namespace sfit
