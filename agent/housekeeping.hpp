#pragma once

#include "agent/store.hpp"

namespace sfit {

constexpr std::int64_t most_runs = 2'000'000;

/// Once a day: drops the oldest runs past `most_runs`, submissions closed half a year ago, and
/// files that a killed process left behind.
void tidy(Store& store, Instant at);

/// Once the log passes a mebibyte, renames it to NAME.old and points the output at a new one.
void rotate_log(const std::string& path);

} // namespace sfit
