#pragma once

#include "policy/replay/replay.hpp"

namespace sfit {

/// The first part of a log only fills the histories.
constexpr double warm_up_share = 0.3;

/// A ratio is absent where there is nothing to divide by. docs/benchmarks.md defines each.
using Figure = std::optional<double>;

struct Score {
    size_t jobs = 0;
    Figure failures_prevented;
    Figure new_kills;
    Figure worst_user_kills;
    Figure lost_work;
    PerResource<Figure> slack_removed;
    Figure reserved_for_failures;
    Figure unfinished;
    /// Over the same for the users' requests, doubled after each kill.
    PerResource<Figure> reserved_against_doubling;
    Figure lost_against_doubling;
    Figure failed_retries_against_doubling;
};

Score score_limits(const std::vector<Run>& runs, const std::vector<Decisions>& decisions);

struct OutcomeScore {
    Figure any_failure_auc;
    Figure timeout_auc;
    Figure out_of_memory_auc;
    Figure calibration_error; ///< of any failure: the mean gap between forecast and frequency, in ten bands
};

OutcomeScore score_outcomes(const std::vector<Run>& runs, const std::vector<Decisions>& decisions);

} // namespace sfit
