#include "policy/studies/regression.hpp"

#include <Eigen/QR>

#include <cmath>
#include <numeric>

namespace sfit {
namespace {

Eigen::VectorXd descend_coordinates(const Eigen::MatrixXd& correlations, const Eigen::VectorXd& pull, double strength) {
    Eigen::VectorXd weights = Eigen::VectorXd::Zero(pull.size());
    double largest_step = 1;
    for (int sweep = 0; sweep < 100000 && largest_step > 1e-11; ++sweep) {
        largest_step = 0;
        for (Eigen::Index i = 0; i < pull.size(); ++i) {
            const double alone = pull(i) - correlations.col(i).dot(weights) + weights(i);
            const double shrunk = std::copysign(std::max(std::abs(alone) - strength, 0.0), alone);
            largest_step = std::max(largest_step, std::abs(shrunk - weights(i)));
            weights(i) = shrunk;
        }
    }
    return weights;
}

} // namespace

double LinearFit::predict(const std::vector<double>& row) const {
    return std::inner_product(slopes.begin(), slopes.end(), row.begin(), intercept);
}

Moments::Moments(Observations rows) : means_(rows[0].size()), covariances_(means_.size(), means_) {
    const auto count = static_cast<double>(rows.size());
    for (const auto& row : rows)
        for (size_t i = 0; i < means_.size(); ++i) means_[i] += row[i] / count;
    for (const auto& row : rows)
        for (size_t i = 0; i < means_.size(); ++i)
            for (size_t j = 0; j < means_.size(); ++j)
                covariances_[i][j] += (row[i] - means_[i]) * (row[j] - means_[j]) / count;
}

double Moments::deviation(size_t column) const {
    const double spread = std::sqrt(covariances_[column][column]);
    return spread > 1e-9 * (1 + std::abs(means_[column])) ? spread : 0; // or it is only rounding
}

LinearFit Moments::fit(Penalty penalty, double strength, const std::vector<size_t>& features) const {
    const size_t value = means_.size() - 1;
    LinearFit result{std::vector<double>(value), std::vector<double>(value), means_[value]};
    std::vector<size_t> varying = features;
    std::erase_if(varying, [&](size_t feature) { return deviation(feature) == 0; });
    if (varying.empty()) return result;
    const auto count = static_cast<Eigen::Index>(varying.size());
    const auto column = [&](Eigen::Index i) { return varying[static_cast<size_t>(i)]; };
    Eigen::MatrixXd correlations(count, count);
    Eigen::VectorXd pull(count);
    for (Eigen::Index i = 0; i < count; ++i) {
        pull(i) = covariances_[column(i)][value] / deviation(column(i));
        for (Eigen::Index j = 0; j < count; ++j)
            correlations(i, j) = covariances_[column(i)][column(j)] / deviation(column(i)) / deviation(column(j));
    }
    if (penalty == Penalty::ridge) correlations.diagonal().array() += strength;
    Eigen::VectorXd weights;
    if (penalty == Penalty::lasso) {
        weights = descend_coordinates(correlations, pull, strength);
    } else {
        // Features that repeat each other share their weight.
        Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd> decomposition;
        weights = decomposition.setThreshold(1e-10).compute(correlations).solve(pull);
    }
    for (Eigen::Index i = 0; i < count; ++i) {
        result.weights[column(i)] = weights(i);
        result.slopes[column(i)] = weights(i) / deviation(column(i));
        result.intercept -= result.slopes[column(i)] * means_[column(i)];
    }
    return result;
}

} // namespace sfit
