#pragma once

// A submission's record waits in the spool until the history takes it, and then in `unended/` until a snapshot has
// the job's end. Its file's name says enough for the wrapper to ask accounting without opening it.

#include "common/config/paths.hpp"
#include "policy/watch/submission_record.hpp"

namespace sfit {

struct UnendedJob {
    std::string name; ///< of its record's file
    Instant submitted;
    std::string token;
    std::string job_id;
    int tasks = 1;
    std::uint64_t application = 0;
    std::uint64_t program = 0;
};

/// Names sort by time.
std::string record_name(const SubmissionRecord& record);

/// Nothing for the record of a submission that made no known job on this cluster.
std::optional<UnendedJob> unended_job_named(const std::string& name);

/// Oldest first.
std::vector<UnendedJob> unended_in(const std::string& folder);

/// Takes a record out of the spool, once the history has it.
void retire_spooled(const StatePaths& paths, const std::string& name);

} // namespace sfit
