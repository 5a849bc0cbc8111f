#include "policy/forecast/mixture.hpp"

#include <algorithm>
#include <cmath>

namespace sfit {

double Mixture::chance_above(double log_ratio) const {
    double chance = 0;
    for (const auto& [weight, centre, width] : components_)
        chance += weight / (1 + std::exp((log_ratio - centre) / width));
    return std::min(chance, 1.0);
}

std::vector<float> Mixture::chances_above(double first, double step, int count) const {
    constexpr double saturated = 14; // widths from the centre, beyond which a curve is 0 or 1
    std::vector<float> chances(static_cast<size_t>(count));
    for (const auto& [weight, centre, width] : components_) {
        if (weight < 1e-5F) continue;
        const auto index_at = [&, middle = centre, scale = width](double widths) {
            return static_cast<size_t>(
                std::clamp(std::ceil((middle + widths * scale - first) / step), 0.0, static_cast<double>(count)));
        };
        const size_t begin = index_at(-saturated);
        const size_t end = index_at(saturated);
        for (size_t i = 0; i < begin; ++i) chances[i] += weight;
        if (begin == end) continue;
        // On an even grid the odds grow by a constant factor, which saves an exp() per point.
        float odds = std::exp(static_cast<float>((first + static_cast<double>(begin) * step - centre) / width));
        const float growth = std::exp(static_cast<float>(step / width));
        for (size_t i = begin; i < end; ++i, odds *= growth) chances[i] += weight / (1 + odds);
    }
    return chances;
}

double Mixture::quantile(double probability) const {
    double low = -12;
    double high = 12;
    for (int halving = 0; halving < 20; ++halving) {
        const double middle = (low + high) / 2;
        (chance_above(middle) > 1 - probability ? low : high) = middle;
    }
    return high;
}

} // namespace sfit
