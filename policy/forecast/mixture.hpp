#pragma once

#include <vector>

namespace sfit {

/// A mixture of logistic distributions over log(need / request).
class Mixture {
public:
    struct Component {
        float weight;
        float centre;
        float width;
    };

    Mixture() = default;
    /// The weights must add up to one.
    explicit Mixture(std::vector<Component> components) : components_(std::move(components)) {}

    const std::vector<Component>& components() const { return components_; }

    double chance_above(double log_ratio) const;
    /// chance_above() at first, first + step, ...; much faster than one call each.
    std::vector<float> chances_above(double first, double step, int count) const;
    double quantile(double probability) const;

private:
    std::vector<Component> components_;
};

} // namespace sfit
