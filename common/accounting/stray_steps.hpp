#pragma once

#include "common/accounting/skipped_rows.hpp"
#include "policy/slurm/accounting.hpp"

#include <unordered_map>

namespace sfit {

/// The steps that do not follow their job's row, as in a table that has been sorted. A first reading gathers them,
/// and a second gives each to its job.
class StraySteps {
public:
    /// Without a step, it is one that could not be read. A length_error if there are too many to hold.
    void add(const std::string& job_id, std::int64_t line, std::optional<StepRecord> step);
    bool empty() const { return by_job_.empty(); }

    /// From now on add() does nothing, and attach() does its work.
    void start_attaching() { is_attaching_ = true; }
    /// Returns false, having counted the cause, if the job cannot be used.
    bool attach(JobRecord& job, SkippedRows& skipped_rows);
    /// Counts those that no job has taken.
    void count_the_rest(SkippedRows& skipped_rows) const;

private:
    struct Stray {
        std::int64_t line = 0;
        std::optional<StepRecord> step;
        bool taken = false;
    };

    std::unordered_map<std::string, std::vector<Stray>> by_job_;
    size_t count_ = 0;
    bool is_attaching_ = false;
};

/// False if the step's times show it to be of another attempt.
bool may_be_step_of(const JobRecord& job, const StepRecord& step);

} // namespace sfit
