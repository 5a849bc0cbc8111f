#pragma once

#include "common/os/process.hpp"

#include <algorithm>
#include <future>

namespace sfit {

/// A moment on a clock that nobody can set.
class Deadline {
public:
    explicit Deadline(Seconds patience) : end_(Clock::now() + patience) {}

    bool has_passed() const { return Clock::now() >= end_; }

    /// Returns whether the result came in time. This thread's leases are kept alive meanwhile.
    template <typename Result> bool wait_for(const std::future<Result>& result) const {
        while (true) {
            keep_leases_alive();
            if (result.wait_until(std::min(end_, Clock::now() + Seconds(1))) == std::future_status::ready) return true;
            if (has_passed()) return false;
        }
    }

private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point end_;
};

} // namespace sfit
