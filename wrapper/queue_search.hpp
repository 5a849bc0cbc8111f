#pragma once

#include "common/state/spool.hpp"

namespace sfit {

/// Whether the controller answers, and holds no job that this submission could have made. A site's wrapper may
/// fail in its own words before sbatch or after it, and only the queue tells which.
bool is_absent_from_queue(const SubmissionRecord& record, const StatePaths& paths);

} // namespace sfit
