#pragma once

#include "policy/history.hpp"

#include <functional>

namespace sfit {

/// The runs that a model can be trained or scored on, in order of submission: those that ran, on
/// some CPUs, under a time limit. Unless the site's limits were soft, no job needed more than it asked for.
std::vector<Run> usable_runs(std::vector<Run> runs, bool soft_limits);

/// Visits each run with its user's history as it stood at the moment of submission.
void walk_timeline(const std::vector<Run>& by_submission, const std::function<void(const Run&, const History&)>& visit);

} // namespace sfit
