#pragma once

#include "common/config/paths.hpp"

namespace sfit {

struct AgentOptions {
    bool once = false;
    bool stay = false;       ///< even with nothing to watch
    bool sentinel = false;   ///< inside a sentinel job
    bool check = false;      ///< only for a minute, and only that changed jobs can start
    bool background = false; ///< started by sfit itself, with its output going to the log
};

/// Polls until nothing is left to watch. Returns the exit status.
int run_agent(const StatePaths& paths, const AgentOptions& options);

/// Starts the agent if it has work and is not alive. Never fails.
void revive_agent();

} // namespace sfit
