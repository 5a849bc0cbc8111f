#pragma once

#include "common/config/config.hpp"

namespace sfit {

/// Every attempt in the history that is the user's own, or anyone's, in the order in which they ended.
std::vector<Run> stored_runs(const Config& config, bool everyone);

/// From the cluster's accounting, as far as the site shows it. Shows progress.
std::vector<Run> everyones_runs(Instant from);

/// The jobs of a log or, for an empty path, of the user's history; in order of submission. An Error if there are none.
std::vector<Run> jobs_to_study(const std::string& log, const Config& config, bool soft_limits = false);

} // namespace sfit
