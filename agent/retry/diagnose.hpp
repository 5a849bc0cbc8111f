#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Diagnoses each attempt that has ended, learns from it, and either concludes its task or records
/// the intent to retry. Does nothing to the cluster.
void review_endings(Round& round);

} // namespace sfit
