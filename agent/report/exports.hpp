#pragma once

#include "agent/output/json.hpp"
#include "policy/studies/usage.hpp"

namespace sfit {

Json report_json(const UsageReport& report, double kill_budget);

/// A row for each family, with the members of the JSON. No text can pass for a formula.
std::string report_csv(const UsageReport& report);

} // namespace sfit
