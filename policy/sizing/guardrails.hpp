#pragma once

#include "policy/history/history.hpp"

namespace sfit {

/// What a job's own family has proved outright. These rules bound the forecast, so that a change
/// always has a reason that its owner can check.
struct Guardrails {
    double floor = 0;        ///< no cut goes below this
    double proven_limit = 0; ///< above the request, if the job has outgrown it; else zero
    const PastJob* proven_by = nullptr;
    bool may_raise = false;
    bool by_design = false;
};

Guardrails guardrails_for(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                          const UserStats& user_stats, int cuts_in_flight);

/// How many of the family's jobs may be in flight with a cut. It grows with each
/// completed run, and falls to none when a cut kills one.
int cuts_allowed(const History& history, const Job& job);

} // namespace sfit
