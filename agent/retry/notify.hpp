#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Tells the configured command of the rescues and surrenders that it has not heard of. A notice is
/// struck off only once it is sent, so a crash may repeat one, but loses none.
void send_notices(Round& round);

} // namespace sfit
