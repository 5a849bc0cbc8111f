#include "policy/replay/scoring.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace sfit {
namespace {

Figure ratio(double part, double whole) { return whole != 0 ? Figure(part / whole) : std::nullopt; }

size_t first_scored(const std::vector<Run>& runs) {
    return static_cast<size_t>(warm_up_share * static_cast<double>(runs.size()));
}

/// What it takes to bring completed jobs to their end.
struct Totals {
    double jobs = 0;
    PerResource<double> reserved;
    double lost = 0;
    double kills = 0;
    double failed_retries = 0;
    double unfinished = 0;

    /// Where the attempts run out, the owner is taken to go on by doubling.
    void add(const Run& run, const std::vector<Resources>& attempts) {
        ++jobs;
        Resources limits = attempts[0];
        size_t failures = 0;
        while (true) {
            const Trial trial = try_limits(run, limits);
            reserved.time += run.job.cpus * limits[Resource::time];
            reserved.memory += run.job.request.memory && recorded_use(run, Resource::memory) > 0
                                   ? limits.memory.count * trial.seconds
                                   : 0;
            if (!trial.ran_out) break;
            lost += run.job.cpus * trial.seconds;
            if (++failures < attempts.size())
                limits = attempts[failures];
            else
                limits.set(*trial.ran_out, 2 * limits[*trial.ran_out]);
        }
        kills += failures > 0 ? 1 : 0;
        failed_retries += failures > 0 ? static_cast<double>(failures - 1) : 0;
        unfinished += failures >= attempts.size() ? 1 : 0;
    }
};

using Judged = std::vector<std::pair<float, bool>>;

Figure area_under_curve(Judged judged) {
    constexpr double fewest_cases = 20;
    std::ranges::sort(judged, std::greater{});
    double area = 0;
    double hits = 0;
    double alarms = 0;
    for (auto tied = judged.begin(); tied != judged.end();) {
        double new_hits = 0;
        double new_alarms = 0;
        for (const float chance = tied->first; tied != judged.end() && tied->first == chance; ++tied)
            ++(tied->second ? new_hits : new_alarms);
        area += new_alarms * (hits + new_hits / 2);
        hits += new_hits;
        alarms += new_alarms;
    }
    return hits < fewest_cases ? std::nullopt : ratio(area, hits * alarms);
}

Figure calibration_error(const Judged& judged) {
    std::array<double, 10> gaps{};
    for (const auto& [chance, happened] : judged)
        gaps.at(std::min<size_t>(static_cast<size_t>(chance * 10), 9)) += chance - (happened ? 1.0 : 0.0);
    double total = 0;
    for (const double gap : gaps) total += std::abs(gap);
    return ratio(total, static_cast<double>(judged.size()));
}

} // namespace

Score score_limits(const std::vector<Run>& runs, const std::vector<Decisions>& decisions) {
    Totals ours;
    Totals doubling;
    Totals ours_fitting;
    Totals requested;
    Totals used;
    double reserved_for_failures = 0;
    double requested_for_failures = 0;
    std::unordered_map<std::string_view, Totals> users;
    for (size_t i = first_scored(runs); i < runs.size(); ++i) {
        const Run& run = runs[i];
        const auto& attempts = decisions[i].attempts;
        if (run.ending != Ending::completed) {
            reserved_for_failures += run.job.cpus * attempts[0][Resource::time];
            requested_for_failures += run.job.cpus * run.job.request[Resource::time];
            continue;
        }
        ours.add(run, attempts);
        doubling.add(run, {run.job.request});
        if (try_limits(run, run.job.request).ran_out) continue;
        ours_fitting.add(run, attempts);
        users[run.user].add(run, attempts);
        requested.add(run, {run.job.request});
        used.add(run, {{run.elapsed, {recorded_use(run, Resource::memory)}}});
    }

    Score score{.jobs = runs.size() - first_scored(runs),
                .failures_prevented = ratio(doubling.kills - ours.kills, doubling.kills),
                .new_kills = ratio(ours_fitting.kills, ours_fitting.jobs),
                .lost_work = ratio(ours_fitting.lost, used.reserved.time),
                .reserved_for_failures = ratio(reserved_for_failures, requested_for_failures),
                .unfinished = ratio(ours.unfinished, ours.jobs),
                .lost_against_doubling = ratio(ours.lost, doubling.lost),
                .failed_retries_against_doubling = ratio(ours.failed_retries, doubling.failed_retries)};
    for (const auto& [name, user] : users)
        if (user.jobs >= 100) score.worst_user_kills = std::max(score.worst_user_kills, ratio(user.kills, user.jobs));
    for (const Resource resource : all_resources) {
        score.slack_removed[resource] = ratio(requested.reserved[resource] - ours_fitting.reserved[resource],
                                              requested.reserved[resource] - used.reserved[resource]);
        score.reserved_against_doubling[resource] = ratio(ours.reserved[resource], doubling.reserved[resource]);
    }
    return score;
}

OutcomeScore score_outcomes(const std::vector<Run>& runs, const std::vector<Decisions>& decisions) {
    Judged any;
    Judged timeouts;
    Judged memory_kills;
    for (size_t i = first_scored(runs); i < runs.size(); ++i) {
        const auto outcome = outcome_as_requested(runs[i]);
        if (!outcome) continue;
        const auto judge = [&](JobOutcome kind) {
            return std::pair(decisions[i].chances.at(static_cast<size_t>(kind)), *outcome == kind);
        };
        any.emplace_back(1 - judge(JobOutcome::completes).first, *outcome != JobOutcome::completes);
        timeouts.push_back(judge(JobOutcome::timeout));
        memory_kills.push_back(judge(JobOutcome::out_of_memory));
    }
    return {area_under_curve(any), area_under_curve(timeouts), area_under_curve(memory_kills), calibration_error(any)};
}

} // namespace sfit
