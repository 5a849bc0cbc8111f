// What Slurm has kept of how a job was submitted. Each query gives nothing where the site keeps nothing.
#pragma once

#include "policy/base/text.hpp"
#include "policy/base/units.hpp"

namespace sfit {

/// From the controller, or else from accounting. `id` is that of a job, or of one task.
std::optional<std::string> batch_script_of(const std::string& id);

struct RecordedCall {
    std::string directory; ///< the job's working directory
    std::string line;
};
std::optional<RecordedCall> recorded_call_of(const std::string& id);

/// Whoever's it is, as far as the site shows that; empty if there is no such job.
std::string owner_of(const std::string& job_id);

/// The user's jobs that were cancelled since then before they started, each with its command line.
std::vector<std::pair<std::string, std::string>> unstarted_jobs_since(Instant since);

} // namespace sfit
