#include "policy/studies/feature_ranking.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sfit {
namespace {

double squared_error(const LinearFit& fit, Observations rows) {
    double total = 0;
    for (const auto& row : rows) total += std::pow(fit.predict(row) - row.back(), 2);
    return total;
}

double held_back_score(const LinearFit& fit, Observations rows, Quantity quantity) {
    const auto count = static_cast<double>(rows.size());
    double mean = 0;
    double right = 0;
    for (const auto& row : rows) {
        mean += row.back() / count;
        right += (fit.predict(row) > 0.5) == (row.back() > 0.5) ? 1 : 0;
    }
    if (quantity == Quantity::failure) return right / count;
    return 1 - squared_error(fit, rows) / std::max(squared_error({.intercept = mean}, rows), 1e-12);
}

/// Judged by the last fifth of the training rows, so that the held-back ones choose nothing.
double choose_strength(Penalty penalty, Observations rows, const std::vector<size_t>& features) {
    const Observations later = rows.last(rows.size() / 5);
    const Moments earlier(rows.first(rows.size() - later.size()));
    const double scale = penalty == Penalty::lasso ? 0.3 * std::max(earlier.deviation(features.size()), 1e-6) : 3;
    std::pair<double, double> best{std::numeric_limits<double>::infinity(), 0};
    for (int halvings = 0; halvings < 10; ++halvings) {
        const double strength = std::ldexp(scale, -halvings);
        best = std::min(best, {squared_error(earlier.fit(penalty, strength, features), later), strength});
    }
    return best.second;
}

std::vector<size_t> heaviest_first(const std::vector<double>& weights) {
    std::vector<size_t> order(weights.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](size_t feature) { return weights[feature] == 0; });
    std::ranges::stable_sort(order, [&](size_t a, size_t b) { return std::abs(weights[a]) > std::abs(weights[b]); });
    return order;
}

} // namespace

std::string_view name_of(Penalty penalty) {
    return std::array{"linear", "lasso", "ridge"}.at(static_cast<size_t>(penalty));
}

std::optional<FeatureRanking> rank_features(const FeatureRows& table, Quantity quantity) {
    constexpr size_t fewest = 30;
    if (table.rows.size() < 3 * fewest) return std::nullopt;
    const Instant split = table.runs[table.rows.size() * 7 / 10]->job.submitted;
    FeatureRanking ranking;
    for (size_t i = 0; i < table.rows.size(); ++i) {
        if (table.runs[i]->job.submitted >= split)
            ranking.held_back.push_back(table.rows[i]);
        else if (table.runs[i]->ended < split)
            ranking.training.push_back(table.rows[i]);
    }
    if (ranking.training.size() < 2 * fewest || ranking.held_back.size() < fewest) return std::nullopt;
    std::vector<size_t> features(submit_feature_names().size());
    std::iota(features.begin(), features.end(), 0);
    const Moments moments(ranking.training);
    if (moments.deviation(features.size()) == 0) return std::nullopt;

    const auto score = [&](const LinearFit& fit) { return held_back_score(fit, ranking.held_back, quantity); };
    std::vector<double> summed(features.size());
    for (const Penalty penalty : all_penalties) {
        RankedFit& ranked = ranking.fits.at(static_cast<size_t>(penalty));
        ranked.strength = penalty == Penalty::none ? 0 : choose_strength(penalty, ranking.training, features);
        ranked.fit = moments.fit(penalty, ranked.strength, features);
        ranked.best = heaviest_first(ranked.fit.weights);
        ranked.best.resize(std::min<size_t>(ranked.best.size(), 5));
        ranked.score_of_all = score(ranked.fit);
        ranked.score_of_best = score(moments.fit(penalty, ranked.strength, ranked.best));
        for (const size_t feature : features) summed[feature] += std::abs(ranked.fit.weights[feature]);
    }
    ranking.order = heaviest_first(summed);
    ranking.score_of_none = score(moments.fit(Penalty::none, 0, {}));
    return ranking;
}

} // namespace sfit
