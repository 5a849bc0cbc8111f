#include "policy/replay/replay.hpp"

#include "policy/history/similarity.hpp"

#include <algorithm>
#include <unordered_map>

namespace sfit {
namespace {

bool is_same_submission(const Job& a, const Job& b) {
    const auto members = [](const Job& job) {
        const Identity& identity = job.identity;
        return std::tie(job.submitted, identity.name, identity.application, identity.program, identity.invocation,
                        identity.input_bytes, job.partition, job.cpus, job.array_size, job.request, job.unstated.time,
                        job.unstated.memory);
    };
    return members(a) == members(b);
}

/// Does in memory what the wrapper and the agent do with their files.
class SfitDecider final : public Decider {
public:
    SfitDecider(const Model& model, const ReplayRules& rules) : model_(model), rules_(rules) {}

    Decisions submitted(size_t index, const Run& logged) override {
        User& user = users_[logged.user];
        // An array's tasks are alike, and arrive together.
        Repeat& repeat = user.last_submitted;
        if (!repeat.job || !is_same_submission(*repeat.job, logged.job) ||
            repeat.cuts != user.cuts_in_flight[repeat.first.family]) {
            const std::uint32_t family = user.history.family_of(logged.job.identity);
            const int cuts = user.cuts_in_flight[family];
            const Sizing sizing = size_job(model_, user.history, logged.job, rules_for(logged.job, cuts));
            repeat = {logged.job, cuts, sizing.limits, {sizing.outcome, family, sizing.cut}};
        }
        user.cuts_in_flight[repeat.first.family] += repeat.first.cut ? 1 : 0;
        in_flight_[index] = repeat.first;
        return {{repeat.limits}, repeat.first.outcome.chances};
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
        user.last_submitted.job.reset();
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
    struct FirstAttempt {
        OutcomeForecast outcome;
        std::uint32_t family = 0;
        bool cut = false;
    };
    /// A decision that holds for the same job again, until the history changes.
    struct Repeat {
        std::optional<Job> job;
        int cuts = 0;
        Resources limits;
        FirstAttempt first;
    };
    struct User {
        History history;
        std::unordered_map<std::uint32_t, int> cuts_in_flight;
        Repeat last_submitted;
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

} // namespace

std::unique_ptr<Decider> sfit_decider(const Model& model, const ReplayRules& rules) {
    return std::make_unique<SfitDecider>(model, rules);
}

std::vector<Decisions> replay(const Model& model, const std::vector<Run>& runs, const ReplayRules& rules,
                              const std::function<void(double)>& progress) {
    SfitDecider decider(model, rules);
    return run_replay(decider, runs, progress);
}

} // namespace sfit
