#include "policy/history/similarity.hpp"
#include "policy/replay/replay.hpp"

#include <algorithm>
#include <fmt/core.h>
#include <unordered_map>

namespace sfit {
namespace {

/// Each rule looks at the user's completed jobs of the same name, and adds a quarter as its margin.
class BaselineDecider final : public Decider {
public:
    explicit BaselineDecider(Baseline baseline) : baseline_(baseline) {}

    Decisions submitted(size_t /*index*/, const Run& logged) override {
        constexpr double margin = 1.25;
        Resources limits = logged.job.request;
        if (baseline_ == Baseline::doubling) return {{limits}};
        const auto& past = past_[key_of(logged)];
        for (const Resource resource : all_resources) {
            if (past[resource].size() < 2 || limits[resource] <= 0) continue;
            const double estimate = baseline_ == Baseline::largest_share ? limits[resource] * statistic(past[resource])
                                                                         : statistic(past[resource]);
            limits.set(resource, unbounded[resource].round_up(margin * estimate));
        }
        return {{limits}};
    }

    void ended(size_t /*index*/, const Run& attempt) override {
        const size_t remembered = baseline_ == Baseline::last_two ? 2 : baseline_ == Baseline::largest_share ? 5 : 50;
        if (baseline_ == Baseline::doubling || attempt.ending != Ending::completed) return;
        auto& past = past_[key_of(attempt)];
        for (const Resource resource : all_resources) {
            const double request = attempt.job.request[resource];
            const double used = recorded_use(attempt, resource);
            if (used <= 0 || request <= 0) continue;
            past[resource].push_back(used / (baseline_ == Baseline::largest_share ? request : 1));
            if (past[resource].size() > remembered) past[resource].erase(past[resource].begin());
        }
    }

    std::optional<Resources> retry(size_t /*index*/, const Run& attempt) override {
        if (attempt.attempt >= Caps{}.attempts) return std::nullopt;
        Resources limits = attempt.granted;
        const Resource resource = exhausted(attempt.ending).value_or(Resource::time);
        limits.set(resource, 2 * limits[resource]);
        return limits;
    }

private:
    static std::string key_of(const Run& run) { return run.user + '\n' + run.job.identity.name; }

    double statistic(std::vector<double> values) const {
        if (baseline_ == Baseline::last_two) return (values[0] + values[1]) / 2;
        const auto chosen = values.end() - 1 -
                            static_cast<std::ptrdiff_t>(baseline_ == Baseline::percentile_90 ? values.size() / 10 : 0);
        std::nth_element(values.begin(), chosen, values.end());
        return *chosen;
    }

    Baseline baseline_;
    std::unordered_map<std::string, PerResource<std::vector<double>>> past_;
};

/// Gives a job a quarter more than the largest need, and twice the largest fatal limit, of its last five repeats, up to
/// four times its request.
class RaiseOnlyDecider final : public Decider {
public:
    explicit RaiseOnlyDecider(bool late) : late_(late) {}

    Decisions submitted(size_t /*index*/, const Run& logged) override { return {{limits_for(logged)}}; }

    Resources starting(size_t /*index*/, const Run& logged, const Resources& limits, Instant /*now*/) override {
        return late_ ? limits_for(logged) : limits;
    }

    void ended(size_t /*index*/, const Run& attempt) override {
        Resources shown;
        for (const Resource resource : all_resources)
            shown.set(resource, attempt.ending == Ending::completed     ? 1.25 * recorded_use(attempt, resource)
                                : exhausted(attempt.ending) == resource ? 2 * attempt.granted[resource]
                                                                        : 0);
        auto& past = past_[key_of(attempt)];
        past.push_back(shown);
        if (past.size() > 5) past.erase(past.begin());
    }

    std::optional<Resources> retry(size_t index, const Run& attempt) override {
        return doubling_.retry(index, attempt);
    }

private:
    static std::string key_of(const Run& run) {
        const Job& job = run.job;
        return fmt::format("{} {} {} {} {}", run.user, family_key(job.identity), job.cpus, job.request.time.count(),
                           job.request.memory.count);
    }

    Resources limits_for(const Run& logged) {
        const Resources& request = logged.job.request;
        Resources limits = request;
        for (const Resources& shown : past_[key_of(logged)])
            for (const Resource resource : all_resources)
                if (shown[resource] > limits[resource])
                    limits.set(resource,
                               std::min(unbounded[resource].round_up(shown[resource]), 4 * request[resource]));
        return limits;
    }

    bool late_;
    BaselineDecider doubling_{Baseline::doubling};
    std::unordered_map<std::string, std::vector<Resources>> past_;
};

} // namespace

std::string_view name_of(Baseline baseline) {
    return std::array{"last_two", "percentile_90", "largest_share", "doubling", "raise_only"}.at(
        static_cast<size_t>(baseline));
}

std::vector<Decisions> replay(Baseline baseline, const std::vector<Run>& runs, bool retry) {
    BaselineDecider trimming(baseline);
    RaiseOnlyDecider raising(retry);
    return run_replay(baseline == Baseline::raise_only ? static_cast<Decider&>(raising) : trimming, runs,
                      [](double /*done*/) {});
}

} // namespace sfit
