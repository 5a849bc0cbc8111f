#pragma once

#include "agent/status/survey.hpp"

namespace sfit {

/// A block for each point, or for each few; the highest block stands for `top`.
std::string curve_blocks(const std::vector<float>& curve, Mebibytes top);

/// The memory of the task's last few measured attempts, each as a line of blocks beside its limit.
void print_memory_curves(Store& store, const RecentJob& job, const RecentTask& task);

} // namespace sfit
