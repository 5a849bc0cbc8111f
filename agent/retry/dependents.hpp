#pragma once

#include "agent/retry/poll_context.hpp"

#include <set>

namespace sfit {

/// Points each child whose `afterok` or `aftercorr` failed with an early attempt at the attempt that
/// has replaced it. Cancels the children that Slurm would have cancelled, once a parent fails for good.
/// Returns the jobs that have a dependency that may yet be met.
std::set<std::string> update_dependents(Round& round);

/// The ids, of jobs or whole arrays, whose success some pending job is waiting for, as far as Slurm knows.
std::set<std::string> awaited_parents(const Queue& queue);

/// Tells the wrapper which ids now stand for the job, if it has been retried.
void publish_successors(const StatePaths& paths, const Watch& watch);

} // namespace sfit
