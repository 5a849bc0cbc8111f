#pragma once

#include "policy/base/job.hpp"

namespace sfit {

/// A log from a site that enforces limits never shows how far a need lay beyond its request. This makes such cases: it
/// lowers one request of some groups of repeats to around what their first completed job needed.
std::vector<Run> with_low_requests(std::vector<Run> runs, std::uint64_t seed);

/// The run as its owner's history is to show it. One that needed more than it asked for was killed there, unless it
/// is taken to have been raised in time, as most are.
Run as_enforced(const Run& run);

} // namespace sfit
