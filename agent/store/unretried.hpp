#pragma once

#include "agent/store/store.hpp"
#include "common/state/records.hpp"

namespace sfit {

/// How far back `status` and `doctor` look.
constexpr Seconds recent_span = std::chrono::days(2);

/// The opted-in jobs that were denied their retries, in whole or for one resource, oldest first.
std::vector<SubmissionRecord> denied_opt_ins(const StatePaths& paths, Instant since);

/// The latest job with this id that went to another cluster, or that opted in and had the wrapper stand aside.
std::optional<SubmissionRecord> find_left_alone(Store& store, const std::string& job_id);

} // namespace sfit
