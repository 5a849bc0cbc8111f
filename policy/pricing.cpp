#include "policy/pricing.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sfit {
namespace {

constexpr double grid_step = std::numbers::ln2 / 6;

/// How far `harm` is over its share of `total`, as a factor on its price. `slack` is the record
/// that a new user is credited with, which keeps one early kill from deciding the price.
double pressure(double harm, double total, double slack, double budget) {
    const double aim = 0.7 * budget;
    const double rate = (harm + aim * slack) / (total + slack);
    return std::clamp(std::pow(rate / aim, 2.0), 0.1, 100.0);
}

} // namespace

Prices prices_for(const Job& job, Resource resource, const Ledger& ledger, double kill_budget) {
    const double own = reservation(job, resource, job.request[resource]);
    const double usual = ledger.habits[resource].reservation.value;
    const double usual_over_own = usual > 0 ? usual / own : 1;
    const double strictness = 0.01 / kill_budget;
    const double work_per_job = (ledger.work + 1) / (ledger.jobs + 1);
    return {.failure = 2,
            .cut_kill = 3 * strictness * usual_over_own * pressure(ledger.kills, ledger.jobs, 100, kill_budget),
            .lost_work = 5 * strictness * pressure(ledger.lost_work, ledger.work, 100 * work_per_job, kill_budget),
            .resource = resource};
}

double cheapest_limit(const Forecast& forecast, const Prices& prices, double lowest, double highest) {
    constexpr double deepest_cut = 1.0 / 512;
    const auto steps_to = [&](double amount) { return std::log(amount / forecast.request) / grid_step; };
    const int below = static_cast<int>(-steps_to(std::max(lowest, forecast.request * deepest_cut)));
    const int above = static_cast<int>(steps_to(highest));
    const auto chances = forecast.mixture.chances_above(-below * grid_step, grid_step, below + above + 1);
    const double chance_at_request = chances[static_cast<size_t>(below)];

    double best_share = 1;
    double best_cost = std::numeric_limits<double>::infinity();
    for (int step = -below; step <= above; ++step) {
        const double share = std::exp(step * grid_step);
        const double dies = chances[static_cast<size_t>(step + below)];
        const double dies_of_cut = std::max(0.0, dies - chance_at_request);
        const double work_done = prices.resource == Resource::time ? share : 0.25;
        const double rerun = std::max(1.0, 2 * share);
        const double cost =
            share + dies * (rerun + prices.failure) + dies_of_cut * (prices.cut_kill + prices.lost_work * work_done);
        if (cost < best_cost) {
            best_cost = cost;
            best_share = share;
        }
    }
    return forecast.request * best_share;
}

} // namespace sfit
