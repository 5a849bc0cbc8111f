#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace sfit {

/// One row for each job: its features, and then the value to predict.
using Observations = std::span<const std::vector<double>>;

enum class Penalty { none, lasso, ridge };

struct LinearFit {
    std::vector<double> weights; ///< for a standard deviation of each feature; zero for those left out
    std::vector<double> slopes;  ///< for a unit of each
    double intercept = 0;

    double predict(const std::vector<double>& row) const;
};

/// The means and covariances of some rows, which is all that a fit needs of them.
class Moments {
public:
    explicit Moments(Observations rows);

    /// On standardised features, minimises half the mean squared error plus `strength` times the sum of
    /// the weights' sizes (lasso) or half that of their squares (ridge).
    LinearFit fit(Penalty penalty, double strength, const std::vector<size_t>& features) const;

    /// The index after the last feature is that of the value.
    double deviation(size_t column) const;

private:
    std::vector<double> means_;
    std::vector<std::vector<double>> covariances_;
};

} // namespace sfit
