#pragma once

#include "agent/output/json.hpp"
#include "policy/replay/replay.hpp"
#include "policy/studies/usage.hpp"

namespace sfit {

Json report_json(const UsageReport& report, double kill_budget);

/// A row for each family, with the members of the JSON. No text can pass for a formula.
std::string report_csv(const UsageReport& report);

/// How often the jobs failed that were given a chance within one tenth.
struct CalibrationBand {
    std::int64_t jobs = 0;
    double forecast = 0;
    double failed = 0;
};
std::vector<CalibrationBand> calibration_of(const std::vector<Run>& runs, const std::vector<Decisions>& decisions);

/// One page of HTML that loads nothing and runs nothing.
std::string report_page(const UsageReport& report, const std::vector<Run>& runs,
                        const std::vector<CalibrationBand>& calibration, double kill_budget);

} // namespace sfit
