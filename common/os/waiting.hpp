#pragma once

#include "common/os/process.hpp"

#include <future>

namespace sfit {

using Milliseconds = std::chrono::milliseconds;

/// For work that has a deadline of its own.
inline constexpr Milliseconds no_deadline = std::chrono::days(365);

/// Waits for work on another thread, while this thread's leases are kept alive. Returns whether it is done.
inline bool done_within(const auto& future, Milliseconds patience) {
    for (; patience > Seconds(1); patience -= Seconds(1)) {
        if (future.wait_for(Seconds(1)) == std::future_status::ready) return true;
        keep_leases_alive();
    }
    return future.wait_for(patience) == std::future_status::ready;
}

inline bool is_done(const auto& future) { return done_within(future, Milliseconds(0)); }

} // namespace sfit
