#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Takes each open trip as far as it will go. A target's trouble stays with its own trips.
void advance_trips(Round& round);

} // namespace sfit
