#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Gives an array's pending tasks the limits that their siblings turned out to need.
void raise_pending_siblings(Round& round);

} // namespace sfit
