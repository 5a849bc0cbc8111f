#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

struct PollResult {
    bool eventful = false;
    bool has_work = false;
    bool settled = false; ///< nothing more can happen until a job ends
    Seconds min_job_age{300};
    std::string trouble; ///< what did not answer, if anything
};

/// One look at the cluster, and all that follows from it. The number of queries does not depend on
/// the number of jobs.
PollResult poll_once(Store& store, const AgentServices& tools);

/// Only the part of a poll that undoes changes which keep a job from starting. Returns whether any is still pending.
bool check_once(Store& store, const AgentServices& tools);

} // namespace sfit
