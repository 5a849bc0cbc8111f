#pragma once

#include "policy/base/units.hpp"

namespace sfit {

enum class Toward { past, future };

/// 2026-12-31T18:00 or 2026-12-31 in local time, the nearest 18:00, or a span from `from` such as 36h, 2d or
/// now+90minutes. Nothing if it is none of these.
std::optional<Instant> parse_moment(std::string_view text, Instant from, Toward toward = Toward::future);

} // namespace sfit
