#pragma once

#include "agent/store/store.hpp"

namespace sfit {

/// Drops other users' runs, and then the oldest, until `most_runs` are left. Returns how many went.
int prune_runs(Store& store, int most_runs);

/// Once a day: prunes the runs, and drops submissions closed half a year ago and files that a killed
/// process left behind.
void tidy(Store& store, Instant at, int most_runs);

/// Once the log passes a mebibyte, renames it to NAME.old and points the output at a new one.
void rotate_log(const std::string& path);

} // namespace sfit
