// The file from which the wrapper learns that a submission repeats a job which is being retried.
#pragma once

#include "common/config/paths.hpp"
#include "policy/watch/submission_record.hpp"

namespace sfit {

struct RetryUnderWay {
    std::string job_id;
    std::uint64_t invocation = 0;
    std::uint64_t command = 0; ///< zero where an edited script would be another job
    bool started = false;
    std::vector<int> tasks; ///< ascending; -1 for a job that is no array
};

/// Leaves the file alone if it says so already.
void write_retries(const StatePaths& paths, const std::vector<RetryUnderWay>& retries);

/// Those whose work the submission does again, each with only the tasks in common.
std::vector<RetryUnderWay> retries_repeated_by(const StatePaths& paths, const SubmissionRecord& record);

} // namespace sfit
