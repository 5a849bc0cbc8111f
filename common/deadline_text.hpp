#pragma once

#include "policy/units.hpp"

namespace sfit {

/// A moment ahead: 2026-12-31T18:00 or 2026-12-31 in local time, the next 18:00, or 36h, 2d or
/// now+90minutes after `from`. Nothing if it is none of these.
std::optional<Instant> parse_deadline(std::string_view text, Instant from);

} // namespace sfit
