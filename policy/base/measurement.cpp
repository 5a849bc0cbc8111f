#include "policy/base/measurement.hpp"

#include "policy/base/numbers.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr double unwritten_growth = 1.1; ///< the most by which a peak can pass the one that was last written

/// It grows with the job's age, so that ten thousand long tasks write about 17 times a second between them.
Seconds longest_silence(Seconds age) { return std::clamp(age, Seconds(30), Seconds(600)); }

} // namespace

void Measurement::add(Seconds since_start, const Sample& sample) {
    elapsed = since_start;
    for (const auto member : sample_sizes) most.*member = std::max(most.*member, sample.*member);
    most.cpu_time = std::max(most.cpu_time, sample.cpu_time);
    for (; elapsed / step >= static_cast<std::int64_t>(most_points); step *= 2) {
        for (size_t i = 0; i < curve.size(); ++i) curve[i / 2] = std::max(i % 2 == 0 ? 0 : curve[i / 2], curve[i]);
        curve.resize((curve.size() + 1) / 2);
    }
    const auto point = static_cast<size_t>(elapsed / step);
    const auto memory = static_cast<float>(sample.memory.count);
    curve.resize(std::max(curve.size(), point), curve.empty() ? memory : curve.back());
    curve.resize(point + 1);
    curve[point] = std::max(curve[point], memory);
}

bool Measurement::is_news(const Measurement& written) const {
    const auto has_grown = [&](auto member) {
        return most.*member > written.most.*member * unwritten_growth + Mebibytes{1};
    };
    return has_grown(&Sample::memory) || has_grown(&Sample::working_cache) || has_grown(&Sample::kernel_peak) ||
           elapsed - written.elapsed >= longest_silence(written.elapsed);
}

bool Measurement::lasts_until(Instant end) const {
    constexpr Seconds slack{15};
    return started + elapsed + longest_silence(elapsed) + slack >= end;
}

std::chrono::milliseconds rest_before_sample(std::chrono::milliseconds age, std::chrono::milliseconds cpu_time) {
    constexpr int age_per_cpu_time = 400;
    return std::max(std::chrono::milliseconds(1000), std::min(age, age_per_cpu_time * cpu_time - age));
}

Peak with_measurement(const Peak& accounted, const Measurement& measurement, Mebibytes limit, bool whole) {
    constexpr Seconds shortest{2};
    const Sample& most = measurement.most;
    Peak peak = accounted;
    peak.least = std::max(accounted.least, most.least);
    peak.curve = measurement.curve;
    if (!whole || measurement.elapsed < shortest || !most.memory) return peak;

    const Mebibytes with_cache = std::max(accounted.total, most.kernel_peak);
    // What the cache does not account for was a spike between two samples.
    const Mebibytes spike{(limit ? std::min(with_cache, limit) : with_cache).count - most.cache.count};
    const bool filled_limit = limit && with_cache >= limit * numbers::filled_limit;
    const Mebibytes working_cache =
        filled_limit ? most.working_cache : std::max(most.working_cache, most.unsorted_cache);
    peak.total = std::max(most.memory * numbers::spike_margin + working_cache, spike);
    if (!accounted.partial && accounted.total >= most.memory) peak.total = std::min(peak.total, with_cache);
    // Accounting's lower bound may count mapped files.
    peak.least = std::min(peak.least, std::max(most.least, spike));
    peak.sampled = std::max(most.memory, peak.least);
    peak.partial = false;
    return peak;
}

} // namespace sfit
