#include "policy/replay.hpp"

#include "policy/kinship.hpp"
#include "policy/replay_loop.hpp"

#include <unordered_map>

namespace sfit {
namespace {

/// Does in memory what the wrapper and the agent do with their files.
class SfitDecider final : public Decider {
public:
    SfitDecider(const Model& model, const ReplayRules& rules) : model_(model), rules_(rules) {}

    Decisions submitted(size_t index, const Run& logged) override {
        User& user = users_[logged.user];
        int& cuts = user.cuts_in_flight[family_key(logged.job.identity)];
        const Sizing sizing = size_job(model_, user.history, logged.job,
                                       {.mode = rules_.mode,
                                        .kill_budget = rules_.kill_budget,
                                        .max_boost = rules_.caps.boost,
                                        .cuts_in_flight = cuts});
        cuts += sizing.cut ? 1 : 0;
        in_flight_[index] = {sizing.wager, sizing.cut};
        return {{sizing.limits}, sizing.wager.outcome.chances};
    }

    void ended(size_t index, const Run& attempt) override {
        User& user = users_[attempt.user];
        user.history.add(attempt);
        if (attempt.attempt > 1) return;
        const auto job = in_flight_.extract(index);
        settle_wager(user.history, job.mapped().wager, attempt);
        user.cuts_in_flight[family_key(attempt.job.identity)] -= job.mapped().cut ? 1 : 0;
    }

    std::optional<Resources> retry(size_t index, const Run& attempt) override {
        if (!rules_.retry) return std::nullopt;
        History& history = users_[attempt.user].history;
        double& spent = retry_core_hours_[index];
        const Predicament predicament{
            .failed = attempt, .retry_core_hours = spent, .venues = {{attempt.job.partition}}, .caps = rules_.caps};
        const Course course = decide_recovery(model_, history, predicament).chosen;
        if (course.remedy == Remedy::stop) return std::nullopt;
        spent += charged_core_hours(attempt, course);
        history.note_retry(attempt.id, course.limits);
        return course.limits;
    }

private:
    struct User {
        History history;
        std::unordered_map<std::uint64_t, int> cuts_in_flight;
    };
    struct FirstAttempt {
        Wager wager;
        bool cut = false;
    };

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
