#pragma once

#include "policy/base/job.hpp"
#include "policy/base/text.hpp"

namespace sfit {

/// What a user may want predicted. Memory and run time are in logarithms, CPU use is the busy share of
/// the cores, and failure is one or zero.
enum class Quantity { memory, cpu_use, run_time, failure };
inline constexpr std::array all_quantities{Quantity::memory, Quantity::cpu_use, Quantity::run_time, Quantity::failure};
std::string_view name_of(Quantity quantity);

/// Nothing if the run does not show it.
std::optional<double> value_of(Quantity quantity, const Run& run);

const Words& submit_feature_names();

/// What was known of a job when it was submitted, followed by how it turned out.
struct FeatureRows {
    std::vector<std::vector<double>> rows;
    std::vector<const Run*> runs;
};

/// For the runs that show the quantity. Each row rests only on runs that had ended. `utc_offset` places
/// nights and weekends.
FeatureRows submit_features(const std::vector<Run>& by_submission, Quantity quantity, Seconds utc_offset);

} // namespace sfit
