#pragma once

#include "policy/base/job.hpp"

namespace sfit {

/// Where a killed run's memory would have been at its time limit, had it gone on climbing as it did; at most eight
/// times its limit. Zero unless it was measured, and was climbing steadily.
Mebibytes projected_memory(const Run& killed);

} // namespace sfit
