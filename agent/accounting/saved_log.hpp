#pragma once

#include "common/accounting/skipped_rows.hpp"
#include "policy/watch/recorded_run.hpp"

#include <functional>

namespace sfit {

/// Reads a saved log: sacct's text or SWF, plain or gzip, told apart by content. Shows progress.
SkippedRows read_saved_log(const std::string& path, bool soft_limits, const std::function<void(JobRecord&&)>& sink);

/// Names the rows that were skipped and the columns that are missing, on standard error.
void report_skipped_rows(const std::string& path, const SkippedRows& skipped_rows);

struct SavedLog {
    std::vector<Run> runs; ///< every ended attempt, once
    std::int64_t machine_cpus = 0;
};
SavedLog load_saved_log(const std::string& path, bool soft_limits);
std::vector<Run> read_runs(const std::string& path, bool soft_limits);

} // namespace sfit
