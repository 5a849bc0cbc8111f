// The constants here were chosen by replay, the same for every log; docs/benchmarks.md says how.
#include "policy/pricing.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sfit {
namespace {

constexpr double grid_step = std::numbers::ln2 / 6;

/// What the price of one kind of harm follows.
struct Feedback {
    double aim;           ///< as a share of the budget; well inside it, since harm comes in bursts
    double presumed_jobs; ///< every user starts with a record of so many jobs,
    double presumed_harm; ///< at this multiple of the aim
    double lowest;

    /// The factor on the price for a user who has done `harm` out of `total`, with jobs of `job_size`.
    double pressure(double harm, double total, double job_size, double budget) const {
        const double presumed = presumed_jobs * job_size;
        const double over_aim = (harm / (aim * budget) + presumed_harm * presumed) / (total + presumed);
        return std::clamp(over_aim * over_aim, lowest, 100.0);
    }
};

/// A death is a nuisance of the same size whatever the job's, so it counts most for small jobs, up to `most`.
double nuisance(double core_hours, double most, Resource resource, double own_reservation) {
    constexpr double mebibytes_per_core = 4096;
    return std::min(most, core_hours * 3600 * (resource == Resource::time ? 1 : mebibytes_per_core) / own_reservation);
}

} // namespace

double Prices::cost(double share, double dies, double dies_of_cut) const {
    constexpr double work_before_a_memory_kill = 0.18; // of the requested time
    const double work_done = resource == Resource::time ? share : work_before_a_memory_kill;
    const double rerun = std::max(1.0, 2 * share);
    // A job that would have died anyway loses no more work to a cut, but its death still counts as a kill.
    const double kills = share < 1 ? dies : 0;
    return share + (dies - dies_of_cut) * raise_helps * (rerun + failure) + kills * cut_kill +
           dies_of_cut * (rerun + (lost_work + large_loss * work_done) * work_done);
}

Prices prices_for(const Job& job, Resource resource, const Ledger& ledger, double kill_budget, int cuts_in_flight) {
    constexpr Feedback on_kills{.aim = 0.23, .presumed_jobs = 6, .presumed_harm = 0.3, .lowest = 0.5};
    constexpr Feedback on_work{.aim = 0.12, .presumed_jobs = 2, .presumed_harm = 2, .lowest = 1.1};
    const double own = reservation(job, resource, job.request[resource]);
    const double usual = ledger.habits[resource].reservation.value;
    const double helps = ledger.habits[resource].raise_helps();
    const double strictness = 0.01 / kill_budget;

    const double adaptive_kill = 0.4 * std::pow(usual > 0 ? usual / own : 1, 2) + nuisance(35, 6.5, resource, own);
    const double kill =
        adaptive_kill * on_kills.pressure(ledger.kills, ledger.jobs, 1, kill_budget) + nuisance(30, 6.5, resource, own);
    // The weights learned memory from a single old machine.
    const double distrust = resource == Resource::memory ? 2.5 : 1;
    // Cuts in flight stand or fall together, before any price can answer.
    const double crowding = std::pow(cuts_in_flight / 1.3, 2);
    const double burst = crowding / (crowding + 1);
    const double work_per_job = (ledger.work + 1) / (ledger.jobs + 1);
    const double duration = std::max(60.0, job.request[Resource::time]);
    const double work_at_stake = reservation(job, Resource::time, duration);
    // Starting again sets the owner of a long job back by days, and that of a short one by minutes.
    const double setback = 0.06 + 0.94 * duration / (duration + 21 * 3600);
    const double work = 2.5 * on_work.pressure(ledger.lost_work, ledger.work, work_per_job, kill_budget) + 3.3 * burst;
    // A memory kill comes early, where it is the large losses that matter.
    const double lateness = resource == Resource::memory ? 0.2 : 1;
    return {.raise_helps = helps,
            .failure = nuisance(3000, 300, resource, own) * helps * helps,
            .cut_kill = strictness * (distrust * kill + 2 * burst),
            .lost_work = strictness * setback * lateness * work,
            .large_loss = strictness * setback * 150 * work_at_stake / (work_at_stake + ledger.work),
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
        // The budget is a share of the jobs that fit their request, so a cut's risk is taken among those.
        const double dies_anyway = chances[std::max(point, below)];
        const double dies_of_cut = (chances[point] - dies_anyway) / (1.0001 - dies_anyway);
        const double cost = prices.cost(share, dies_anyway + dies_of_cut, dies_of_cut);
        if (cost >= best_cost || (point < below && chances[point] > most_risk_to_cut)) continue;
        best_cost = cost;
        best_share = share;
    }
    return forecast.request * best_share;
}

} // namespace sfit
