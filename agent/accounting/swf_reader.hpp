#pragma once

#include "common/accounting/skipped_rows.hpp"
#include "policy/slurm/accounting.hpp"

#include <functional>

namespace sfit {

/// Reads the Standard Workload Format of the Parallel Workloads Archive.
class SwfReader {
public:
    /// Unless limits were soft, a run that reached its request is a timeout.
    SwfReader(std::function<void(JobRecord&&)> sink, bool soft_limits)
        : sink_(std::move(sink)), soft_limits_(soft_limits) {}

    /// Whether the line is a job in this format: eighteen numbers.
    static bool is_job(std::string_view line);

    void feed(std::string_view line);
    SkippedRows finish() const { return skipped_rows_; }

private:
    std::function<void(JobRecord&&)> sink_;
    bool soft_limits_;
    Instant origin_{Seconds(1)}; ///< the epoch itself means "never"
    SkippedRows skipped_rows_;
    std::int64_t line_ = 0;
};

} // namespace sfit
