#pragma once

#include "agent/retry/steps.hpp"

namespace sfit {

struct ByHand {
    std::vector<std::pair<TaskRef, std::string>> decided; ///< each with how it had ended, after "The job"
    std::vector<std::pair<TaskRef, std::string>> left;    ///< each with why, after "because"
    TaskRefs under_way;                                   ///< whose retry has been decided before
    bool unrecorded = false;                              ///< accounting has yet to tell of an end
};

/// Decides on another run for each of the tasks that has ended without completing; carry_out_retries() makes them.
/// `limits` overrides the choice where it is not zero. Call it in a transaction, and drop `jobs` if it throws.
ByHand retry_by_hand(RetryDecider& decider, Cluster& cluster, const std::vector<Signature>& signatures,
                     const TaskRefs& refs, const Resources& limits);

/// The steps of a poll that make the retries at home which have been decided, and mend their children.
void carry_out_retries(Store& store, Cluster& cluster, const Site& site);

} // namespace sfit
