#pragma once

#include "policy/forecast/need.hpp"

#include <functional>

namespace sfit {

/// One run for each job: its last attempt's result under its first attempt's request and dates.
std::vector<Run> whole_jobs(const std::vector<Run>& by_end);

/// One user's history, with the competing models scored on its latest jobs as if they had been asked at the time.
History scored_history(const Model& model, const std::vector<Run>& by_end, double kill_budget);

/// The runs that a model can be trained or scored on, in order of submission: those that ran, on
/// some CPUs, under a time limit. Unless the site's limits were soft, no job needed more than it asked for.
std::vector<Run> usable_runs(std::vector<Run> runs, bool soft_limits);

/// Visits each run with its user's history as it stood at the moment of submission.
/// The history has each run as `shown` gives it, if that is set.
void walk_timeline(const std::vector<Run>& by_submission, const std::function<void(const Run&, const History&)>& visit,
                   Run (*shown)(const Run&) = nullptr);

} // namespace sfit
