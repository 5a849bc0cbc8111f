#include "policy/replay/replay.hpp"

#include "policy/history/similarity.hpp"

#include <algorithm>
#include <future>
#include <map>
#include <unordered_map>

namespace sfit {
namespace {

/// Does in memory what the wrapper and the agent do with their files.
class SfitDecider final : public Decider {
public:
    SfitDecider(const Model& model, const ReplayRules& rules) : model_(model), rules_(rules) {}

    Decisions submitted(size_t index, const Run& logged) override {
        User& user = users_[logged.user];
        const std::uint32_t family = user.history.family_of(logged.job.identity);
        int& cuts = user.cuts_in_flight[family];
        const Sizing sizing = size_job(model_, user.history, logged.job, rules_for(logged.job, cuts));
        cuts += sizing.cut ? 1 : 0;
        in_flight_[index] = {sizing.outcome, family, sizing.cut};
        return {{sizing.limits}, sizing.outcome.chances};
    }

    Resources starting(size_t index, const Run& logged, const Resources& limits, Instant now) override {
        if (!rules_.retry || rules_.mode == Mode::advise) return limits;
        User& user = users_[logged.user];
        FirstAttempt& job = in_flight_[index];
        int& cuts = user.cuts_in_flight[job.family];
        cuts -= job.cut;
        const Resources again = size_again(model_, user.history, logged.job, rules_for(logged.job, cuts), limits, now);
        job.cut = again.time < logged.job.request.time || again.memory < logged.job.request.memory;
        cuts += job.cut;
        return again;
    }

    void ended(size_t index, const Run& attempt) override {
        User& user = users_[attempt.user];
        user.history.add(attempt);
        if (attempt.attempt > 1) return;
        const auto job = in_flight_.extract(index);
        score_outcome(user.history, job.mapped().outcome, attempt);
        user.cuts_in_flight[job.mapped().family] -= job.mapped().cut ? 1 : 0;
    }

    std::optional<Resources> retry(size_t index, const Run& attempt) override {
        if (!rules_.retry) return std::nullopt;
        History& history = users_[attempt.user].history;
        double& spent = retry_core_hours_[index];
        const RetryProblem problem{
            .failed = attempt, .retry_core_hours = spent, .partitions = {{attempt.job.partition}}, .caps = rules_.caps};
        const RetryOption option = decide_recovery(model_, history, problem).chosen;
        if (option.remedy == Remedy::stop) return std::nullopt;
        spent += charged_core_hours(attempt, option);
        history.note_retry(attempt.id, option.limits);
        return option.limits;
    }

private:
    struct User {
        History history;
        std::unordered_map<std::uint32_t, int> cuts_in_flight;
    };
    struct FirstAttempt {
        OutcomeForecast outcome;
        std::uint32_t family = 0;
        bool cut = false;
    };

    SizingRules rules_for(const Job& job, int cuts_in_flight) const {
        SizingRules rules{.mode = rules_.mode,
                          .kill_budget = rules_.kill_budget,
                          .max_boost = rules_.caps.boost,
                          .cuts_in_flight = cuts_in_flight,
                          .watched = rules_.retry};
        rules_.caps.apply_to(rules.bounds, job.request, 1);
        if (!rules_.cuts_time) rules.bounds.time.floor = job.request[Resource::time];
        return rules;
    }

    const Model& model_;
    ReplayRules rules_;
    std::unordered_map<std::string, User> users_;
    std::unordered_map<size_t, FirstAttempt> in_flight_;
    std::unordered_map<size_t, double> retry_core_hours_;
};

/// The indices of the runs, in at most `count` parts of about equal size. Each user's are all in one.
std::vector<std::vector<size_t>> parts_by_user(const std::vector<Run>& runs, size_t count) {
    std::map<std::string_view, std::vector<size_t>> by_user;
    for (size_t index = 0; index < runs.size(); ++index) by_user[runs[index].user].push_back(index);
    std::multimap<size_t, std::vector<size_t>, std::greater<>> largest_first;
    for (auto& [user, indices] : by_user) largest_first.emplace(indices.size(), std::move(indices));

    std::vector<std::vector<size_t>> parts(std::max<size_t>(1, std::min(count, by_user.size())));
    for (const auto& [size, indices] : largest_first) {
        auto& smallest =
            *std::ranges::min_element(parts, [](const auto& a, const auto& b) { return a.size() < b.size(); });
        smallest.insert(smallest.end(), indices.begin(), indices.end());
    }
    for (auto& part : parts) std::ranges::sort(part);
    return parts;
}

} // namespace

std::unique_ptr<Decider> sfit_decider(const Model& model, const ReplayRules& rules) {
    return std::make_unique<SfitDecider>(model, rules);
}

std::vector<Decisions> replay(const Model& model, const std::vector<Run>& runs, const ReplayRules& rules,
                              const std::function<void(double)>& progress, size_t threads) {
    std::vector<Decisions> decisions(runs.size());
    const auto replay_part = [&](const std::vector<size_t>& part, const std::function<void(double)>& report) {
        std::vector<Run> own;
        own.reserve(part.size());
        for (const size_t index : part) own.push_back(runs[index]);
        SfitDecider decider(model, rules);
        auto decided = run_replay(decider, own, report);
        for (size_t i = 0; i < part.size(); ++i) decisions[part[i]] = std::move(decided[i]);
    };
    const auto parts = parts_by_user(runs, threads);
    std::vector<std::future<void>> others;
    // With no launch policy named, a part that can get no thread waits for this one.
    for (size_t i = 1; i < parts.size(); ++i)
        others.push_back(std::async([&, i] { replay_part(parts[i], [](double /*done*/) {}); }));
    replay_part(parts[0], progress);
    for (auto& other : others) other.get();
    return decisions;
}

} // namespace sfit
