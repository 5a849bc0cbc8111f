#pragma once

#include "policy/status/recent_jobs.hpp"

namespace sfit {

/// Prints those that need attention, those in the queue, and those that have ended. Unless `each` is set, a long list
/// has one line for jobs that are named alike and fared alike.
void print_jobs(const std::vector<RecentJob>& jobs, bool each);

} // namespace sfit
