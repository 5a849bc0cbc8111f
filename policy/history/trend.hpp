// What a job's input and parameters say of its need.
#pragma once

#include "policy/history/history.hpp"

namespace sfit {

/// In how many of three ways two jobs are known to differ: the size of their input, their parameters, and their other
/// arguments.
int differences(const Identity& a, const Identity& b);

/// Sets the `scale` of those of the job's family, by the trends of the latest of them.
void scale_by_trends(const Job& job, Resource resource, std::vector<SimilarJob>& similar_jobs);

/// Joins an array's tasks, each given as a group of its own, into a few dozen groups at most.
std::vector<LikeTasks> grouped(const std::vector<LikeTasks>& tasks);

} // namespace sfit
