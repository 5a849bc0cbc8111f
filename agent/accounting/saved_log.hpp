#pragma once

#include "agent/accounting/line_reader.hpp"
#include "common/accounting/stray_steps.hpp"
#include "policy/studies/run_log.hpp"

namespace sfit {

/// A saved log: sacct's text or JSON, or SWF, plain or gzip, told apart by content. Reading shows progress.
class SavedLog {
public:
    SavedLog(const std::string& path, bool soft_limits) : path_(path), soft_limits_(soft_limits), lines_(path) {}

    /// Reads it through, and returns whether each job came with all of its steps. If not, the next reading has them.
    bool read(const std::function<void(JobRecord&&)>& sink);

    /// Names the rows that the last reading skipped and the columns that are missing, on standard error.
    void report_skipped_rows() const;

    const SkippedRows& skipped_rows() const { return skipped_rows_; }

private:
    SkippedRows read_by_content(const std::function<void(JobRecord&&)>& sink);

    std::string path_;
    bool soft_limits_;
    LineReader lines_;
    StraySteps strays_;
    SkippedRows skipped_rows_;
    int readings_ = 0;
};

/// Every ended attempt.
RunLog load_saved_log(const std::string& path, const MemoryAccounting& accounting);

/// One run for each job, in order of submission. An Error past ten million.
std::vector<Run> read_jobs(const std::string& path, bool soft_limits);

} // namespace sfit
