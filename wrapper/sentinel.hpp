#pragma once

#include "common/config/paths.hpp"

namespace sfit {

/// Where login nodes allow no lasting process, a small job takes the agent's place. It waits for
/// a watched job to end, polls until nothing is half done, posts its successors, and leaves.
constexpr std::string_view sentinel_name = "sfit-sentinel";

/// Submits one that starts when `job_id` ends, or at once if that is empty. An Error if Slurm does not take it.
void post_sentinel(const StatePaths& paths, const Config& config, const std::string& job_id,
                   const std::string& account);

} // namespace sfit
