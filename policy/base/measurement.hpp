// What the probe sees of a job from inside, on its first node.
#pragma once

#include "policy/base/job.hpp"

#include <array>

namespace sfit {

/// The use of all of the job's processes at one moment.
struct Sample {
    Mebibytes memory;        ///< what cannot be reclaimed, with what has been swapped out
    Mebibytes least;         ///< the part of that which is surely resident, and counted once
    Mebibytes cache;         ///< what can be reclaimed
    Mebibytes working_cache; ///< the part of that which is mapped, or has been read more than once
    Mebibytes kernel_peak;   ///< the kernel's own record so far, which misses no spike but counts the cache
    /// All of the cache, under a kernel that tells what is read more than once only when it runs short of room.
    Mebibytes unsorted_cache;
    Seconds cpu_time{0};
};

/// In the order in which they are stored.
inline constexpr std::array sample_sizes{&Sample::memory,        &Sample::least,       &Sample::cache,
                                         &Sample::working_cache, &Sample::kernel_peak, &Sample::unsorted_cache};

/// A summary of one attempt's samples, of bounded size.
struct Measurement {
    static constexpr size_t most_points = 64;

    Instant started;
    Seconds elapsed{0};       ///< until the last sample
    Sample most;              ///< each member at its highest
    Seconds step{1};          ///< of the curve
    std::vector<float> curve; ///< the highest `memory` within each step, in mebibytes

    /// Samples must arrive in order.
    void add(Seconds since_start, const Sample& sample);

    /// Whether it has come far enough from what was last written to be written again.
    bool is_news(const Measurement& written) const;
    /// Whether the probe was still at work when the attempt ended, as far as its writes can tell.
    bool lasts_until(Instant end) const;
};

/// A second; or longer, so that the probe's `cpu_time` so far is a quarter of a percent of its `age`. It is never
/// longer than that age, so one costly sample cannot make the probe miss most of a job.
std::chrono::milliseconds rest_before_sample(std::chrono::milliseconds age, std::chrono::milliseconds cpu_time);

/// Accounting's peak on one node, narrowed by a measurement. Unless that is `whole`, of all of the job's nodes and all
/// of its time, it adds only a lower bound. A `limit` of zero is none.
Peak with_measurement(const Peak& accounted, const Measurement& measurement, Mebibytes limit, bool whole);

} // namespace sfit
