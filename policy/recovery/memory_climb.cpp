#include "policy/recovery/memory_climb.hpp"

#include <algorithm>

namespace sfit {

Mebibytes projected_memory(const Run& killed) {
    constexpr double least_rise = 0.1; // of the peak, in each of the last two quarters of the way to it
    constexpr double largest_factor = 8;
    const std::vector<float>& curve = killed.peak.curve;
    if (killed.ending != Ending::out_of_memory || curve.empty()) return {};
    // The script may have gone on after the kill.
    const auto top = static_cast<size_t>(std::ranges::max_element(curve) - curve.begin());
    const size_t quarter = top / 4;
    if (quarter == 0) return {};
    const double peak = curve[top];
    const double middle = curve[top - 2 * quarter];
    const double later = curve[top - quarter];
    if (std::min(peak - later, later - middle) < least_rise * peak) return {};

    const double step = killed.elapsed_seconds() / static_cast<double>(curve.size());
    const double steps_left = killed.granted[Resource::time] / std::max(step, 1.0) - static_cast<double>(top + 1);
    const double projected = peak + (peak - middle) / static_cast<double>(2 * quarter) * std::max(steps_left, 0.0);
    return {std::min(projected, largest_factor * std::max(killed.granted.memory.count, peak))};
}

} // namespace sfit
