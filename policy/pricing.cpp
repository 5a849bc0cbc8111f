// The constants here were chosen by replay, the same for every log; docs/benchmarks.md says how.
#include "policy/pricing.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sfit {
namespace {

constexpr double grid_step = std::numbers::ln2 / 6;

/// How far `harm` is over its share of `total`, as a factor on its price. Every user starts with
/// `presumed` of a record that is over the budget, and has to earn lower prices.
double pressure(double harm, double total, double presumed, double budget, double lowest) {
    // Harm comes in bursts, so the aim lies well inside the budget.
    const double aim = 0.37 * budget;
    const double rate = (harm + 4.7 * aim * presumed) / (total + presumed);
    return std::clamp(std::pow(rate / aim, 1.2), lowest, 100.0);
}

/// A death is a nuisance of the same size whatever the job's, so it counts most for small jobs, up to `most`.
double nuisance(double core_hours, double most, Resource resource, double own_reservation) {
    constexpr double mebibytes_per_core = 4096;
    return std::min(most, core_hours * 3600 * (resource == Resource::time ? 1 : mebibytes_per_core) / own_reservation);
}

} // namespace

double Prices::cost(double share, double dies, double dies_of_cut) const {
    const double work_done = resource == Resource::time ? share : 0.093;
    const double rerun = std::max(1.0, 2 * share);
    return share + (dies - dies_of_cut) * raise_helps * (rerun + failure) +
           dies_of_cut * (rerun + cut_kill + lost_work * work_done);
}

Prices prices_for(const Job& job, Resource resource, const Ledger& ledger, double kill_budget, int cuts_in_flight) {
    const double own = reservation(job, resource, job.request[resource]);
    const double usual = ledger.habits[resource].reservation.value;
    const double helps = ledger.habits[resource].raise_helps();
    // Cuts in flight stand or fall together.
    const double strictness = 0.01 / kill_budget * (1 + cuts_in_flight / (18 + 1.8 * ledger.jobs));
    const double kill = 1.3 * (usual > 0 ? usual / own : 1) + nuisance(54, 15, resource, own);
    const double work_per_job = (ledger.work + 1) / (ledger.jobs + 1);
    return {.raise_helps = helps,
            .failure = nuisance(3000, 300, resource, own) * helps * helps,
            .cut_kill = strictness * kill * pressure(ledger.kills, ledger.jobs, 50, kill_budget, 0.05),
            .lost_work =
                strictness * 4.5 * pressure(ledger.lost_work, ledger.work, 20 * work_per_job, kill_budget, 0.83),
            .resource = resource};
}

double cheapest_limit(const Forecast& forecast, const Prices& prices, double lowest, double highest) {
    constexpr double deepest_cut = 1.0 / 84;
    constexpr double least_risk_to_raise = 0.03;
    constexpr double most_risk_to_cut = 0.5; // or an early death would pass for a cheap experiment
    const auto steps_to = [&](double amount) {
        return static_cast<size_t>(std::abs(std::log(amount / forecast.request)) / grid_step);
    };
    const size_t below = steps_to(std::max(lowest, forecast.request * deepest_cut));
    const double first = -static_cast<double>(below) * grid_step;
    auto chances = forecast.mixture.chances_above(first, grid_step, static_cast<int>(below + steps_to(highest) + 1));
    if (chances[below] < least_risk_to_raise) chances.resize(below + 1);

    double best_share = 1;
    double best_cost = std::numeric_limits<double>::infinity();
    double share = std::exp(first);
    for (size_t point = 0; point < chances.size(); ++point, share *= std::exp(grid_step)) {
        if (point == below) share = 1; // exactly
        // Any death below the request is blamed on the cut, even of a job that would have died anyway.
        const double dies_of_cut = point < below ? chances[point] : 0;
        const double cost = prices.cost(share, chances[point], dies_of_cut);
        if (cost >= best_cost || dies_of_cut > most_risk_to_cut) continue;
        best_cost = cost;
        best_share = share;
    }
    return forecast.request * best_share;
}

} // namespace sfit
