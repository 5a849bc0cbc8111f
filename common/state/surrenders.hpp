// The jobs that the agent has lately given up on, for the wrapper to tell of. Only the holder of the history's lease
// writes them.
#pragma once

#include "common/config/paths.hpp"

namespace sfit {

struct Surrender {
    std::string job_id;
    Instant at;
    std::string name; ///< printable
};

/// Oldest first.
std::vector<Surrender> read_surrenders(const StatePaths& paths);
/// A job is listed once, however many of its tasks fail. Only the latest thousand are kept.
void add_surrenders(const StatePaths& paths, const std::vector<Surrender>& added);
void remove_surrender(const StatePaths& paths, const std::string& job_id);

} // namespace sfit
