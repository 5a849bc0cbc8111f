#pragma once

#include "agent/retry/poll_context.hpp"

#include <set>

namespace sfit {

/// Slurm accepts many a job that it will never start, and only says so afterwards. This puts the user's request
/// back where a change by the wrapper blocks a job, and lowers or gives up a retry that is blocked.
/// Returns the tokens of the submissions whose changed jobs are still pending.
std::set<std::string> check_starts(Round& round);

} // namespace sfit
