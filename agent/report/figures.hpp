#pragma once

// The report in words and cells, for the terminal and the page alike.

#include "agent/output/table.hpp"
#include "agent/report/formats.hpp"
#include "policy/studies/usage.hpp"

namespace sfit {

/// "7,012 jobs of 74 users, from 2017-09-17 to 2017-12-01"
std::string report_scope(const UsageReport& report);

struct Headline {
    std::string label;
    Cell figure;
    std::string detail;
};
std::vector<Headline> report_headlines(const Tally& total, double kill_budget);

/// What a reader must know, not to be misled by this log.
Words report_caveats(const Tally& total);

struct FamilyTable {
    std::vector<TableColumn> columns;
    std::vector<TableRow> rows; ///< each with its suggested header as the footnote
};
/// Without the columns that are empty throughout.
FamilyTable family_table(const UsageReport& report);

std::string plot_use(const std::vector<Run>& runs, Resource resource);
std::string plot_failures(const std::vector<Run>& runs);
std::string plot_calibration(const std::vector<CalibrationBand>& bands);

} // namespace sfit
