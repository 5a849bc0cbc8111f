#pragma once

// How long sfit waits for a target. Each is for a whole call, since a peer that drips bytes is never silent.

#include "policy/base/units.hpp"

#include <algorithm>

namespace sfit {

inline constexpr Seconds longest_request{60};
inline constexpr Seconds longest_transfer = std::chrono::days(7);

/// The time in which the slowest link that is worth waiting for carries this much.
inline Seconds time_to_carry(std::int64_t bytes) {
    constexpr std::int64_t slowest_bytes_per_second = 32 << 10;
    return std::clamp(Seconds(bytes / slowest_bytes_per_second), Seconds(0), longest_transfer);
}

} // namespace sfit
