#pragma once

#include "policy/base/units.hpp"

#include <functional>
#include <string>

namespace sfit {

/// Mutual exclusion between login nodes, on file systems whose locks cannot be trusted.
///
/// A lease is a folder of numbered files. Whoever creates the next number holds it, which anyone
/// may try once the last has been released, has gone unrenewed for `lifetime`, or belongs to a
/// dead process on the same host. No two clocks need agree.
class Lease {
public:
    static constexpr Seconds lifetime{120};

    /// That of the state which this release writes. An agent of an earlier one would drop what it cannot read of a
    /// record, so its lease is taken from it, and it then leaves.
    static constexpr int format = 8;

    struct Holder {
        std::string host;
        int pid = 0;
        Instant renewed;
    };

    /// A holder whose format is below `least_format` does not count.
    static std::optional<Holder> holder(const std::string& folder, int least_format = format);
    static std::optional<Lease> try_acquire(const std::string& folder, int least_format = format);

    Lease(Lease&& other) noexcept;
    Lease& operator=(Lease&&) = delete;
    ~Lease();

    /// False, for good, once the lease has lapsed or passed to another. Call it before each write.
    bool renew();

private:
    using Clock = std::chrono::steady_clock;

    Lease(std::string folder, std::int64_t number);

    std::string folder_;
    std::int64_t number_; ///< zero once lost
    Clock::time_point renewed_;
};

// A process that is suspended while it holds a lock on the history would hold up every other for as long.

/// While one exists, Ctrl-Z waits. They may nest.
class SuspensionDelay {
public:
    SuspensionDelay();
    SuspensionDelay(const SuspensionDelay& /*other*/) : SuspensionDelay() {}
    SuspensionDelay& operator=(const SuspensionDelay&) = delete;
    ~SuspensionDelay();
};

/// Runs `work` in a copy of this process that no signal to this one or to its terminal reaches, and returns its
/// result or throws its Error. This process must have only one thread.
std::string run_in_own_session(const std::function<std::string()>& work);

} // namespace sfit
