// The constants here were chosen by replay, the same for every log; docs/benchmarks.md says how.
#include "policy/sizing/cost.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sfit {
namespace {

constexpr double grid_step = std::numbers::ln2 / 6;

/// What the price of one kind of harm follows.
struct Feedback {
    double aim;       ///< as a share of the budget; well inside it, since harm comes in bursts
    double steepness; ///< of the log of the price, by the share of the budget that is spent
    double lowest = 0;

    /// The factor on the price, one at the aim, for a user who has done `harm` out of `total`. A `prior_total`
    /// of more jobs or work, taken to be at the aim, steadies a short record.
    double pressure(double harm, double total, double prior_total, double budget) const {
        const double over_aim = (harm / budget - aim * total) / (total + prior_total);
        return std::clamp(std::exp(steepness * over_aim), lowest, 100.0);
    }
};

/// A kill troubles its owner as much whatever the job's size, so it counts most for small jobs, up to `most`.
double fixed_cost(double core_hours, double most, Resource resource, double own_reservation) {
    constexpr double mebibytes_per_core = 4096;
    return std::min(most, core_hours * 3600 * (resource == Resource::time ? 1 : mebibytes_per_core) / own_reservation);
}

} // namespace

double Prices::cost(double share, double killed, double killed_by_cut) const {
    constexpr double work_before_a_memory_kill = 0.18; // of the requested time
    const double work_done = resource == Resource::time ? share : work_before_a_memory_kill;
    const double rerun = std::max(1.0, 2 * share);
    // A job that would have died anyway loses no more work to a cut, but its kill still counts as a kill.
    const double kills = share < 1 ? killed : 0;
    return share + (killed - killed_by_cut) * raise_helps * (rerun + failure) + kills * cut_kill +
           killed_by_cut * (rerun + (lost_work + large_loss * work_done) * work_done);
}

Prices prices_for(const Job& job, Resource resource, const UserStats& user_stats, double kill_budget,
                  int cuts_in_flight) {
    constexpr Feedback on_kills{.aim = 0.6, .steepness = 2.5};
    constexpr Feedback on_work{.aim = 0.53, .steepness = 20, .lowest = 0.45};
    const bool is_memory = resource == Resource::memory;
    const double own = reservation(job, resource, job.request[resource]);
    const double usual = user_stats.resource_stats[resource].reservation.value;
    const double helps = user_stats.resource_stats[resource].raise_helps();
    const double strictness = 0.01 / kill_budget;
    // Cuts in flight stand or fall together, before any price can answer.
    const double crowding = std::pow(cuts_in_flight / 2.4, 2);
    const double burst = crowding / (crowding + 1);

    const double adaptive_kill = 0.4 * std::pow(usual > 0 ? usual / own : 1, 2) + fixed_cost(65, 3.7, resource, own);
    const double kill = adaptive_kill * on_kills.pressure(user_stats.kills, user_stats.jobs, 2, kill_budget) +
                        fixed_cost(150, 1.8, resource, own);
    // The weights learned memory from a single old machine.
    const double memory_factor = is_memory ? 9 : 1;

    const double duration = std::max(60.0, job.request[Resource::time]);
    const double requested_work = reservation(job, Resource::time, duration);
    // Starting again sets the owner of a long job back by days, and that of a short one by minutes.
    const double setback = 0.04 + 0.96 * duration / (duration + 75 * 3600);
    // One loss may be bad luck, where several are a pattern.
    const double telling_loss = user_stats.lost_work * user_stats.kills / (user_stats.kills + 0.5);
    const double work =
        14 * on_work.pressure(telling_loss, user_stats.work, 2 * requested_work, kill_budget) + 6.5 * burst;
    const double exposure = 10 * requested_work / (requested_work + user_stats.work) +
                            28 * cuts_in_flight * requested_work / (user_stats.work + 1);
    return {.raise_helps = helps,
            .failure = fixed_cost(3000, 300, resource, own) * helps * helps,
            .cut_kill = strictness * (memory_factor * kill + 1.7 * burst),
            // A memory kill comes early, where it is the large losses that matter.
            .lost_work = strictness * setback * (is_memory ? 0.03 : 1) * work,
            .large_loss = strictness * setback * (is_memory ? 0.3 : 1) * exposure,
            .resource = resource};
}

double cheapest_limit(const Forecast& forecast, const Prices& prices, double lowest, double highest) {
    constexpr double deepest_cut = 1.0 / 84;
    constexpr double least_risk_to_raise = 0.03;
    constexpr double most_risk_to_cut = 0.5; // or an early kill would pass for a cheap experiment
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
        const double killed_anyway = chances[std::max(point, below)];
        const double killed_by_cut = (chances[point] - killed_anyway) / (1.0001 - killed_anyway);
        const double cost = prices.cost(share, killed_anyway + killed_by_cut, killed_by_cut);
        if (cost >= best_cost || (point < below && chances[point] > most_risk_to_cut)) continue;
        best_cost = cost;
        best_share = share;
    }
    return forecast.request * best_share;
}

} // namespace sfit
