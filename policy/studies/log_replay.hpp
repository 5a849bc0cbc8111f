#pragma once

#include "policy/replay/scoring.hpp"
#include "policy/studies/run_log.hpp"

namespace sfit {

struct LogReplay {
    ReplayRules rules;
    bool soft_limits = false;
    bool ignore_names = false;
    size_t threads = 1;
    /// If set, gets each user's jobs and what was decided for them. Several threads may call it at once.
    std::function<void(const std::vector<Run>&, const std::vector<Decisions>&)> on_decisions;
};

struct LogScores {
    size_t jobs = 0; ///< that could be replayed
    Score sfit;
    std::array<Score, all_baselines.size()> baselines;
    OutcomeScore outcomes;
};

/// Replays and scores a log user by user. The number of threads changes nothing.
LogScores replay_log(const Model& model, const RunLog& log, const LogReplay& how, const ProgressReport& progress);

} // namespace sfit
