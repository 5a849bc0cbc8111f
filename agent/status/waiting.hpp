#pragma once

#include "agent/status/verdict.hpp"

namespace sfit {

/// Why a pending task waits, in place of Slurm's code for that, and whether it can start.
Verdict verdict_on_waiting(const RecentTask& task, const std::vector<RecentJob>& jobs);

} // namespace sfit
