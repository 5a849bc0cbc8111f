#pragma once

#include "agent/round.hpp"

namespace sfit {

/// Carries out the retries in place that have been decided: requeue, raise the limits, read them
/// back, and only then lift Slurm's two-minute delay. No job is held, so a crash strands none.
void requeue_tasks(Round& round);

/// Whether a job that is pending for this reason will be for ever.
bool never_starts(std::string_view reason);

/// Cancels a retry that Slurm has accepted but will never start.
void cancel_stuck_retries(Round& round);

/// Sets the failed attempt's logs aside. If that fails, concludes the task and returns false.
bool keep_logs(Round& round, TaskRef ref);

} // namespace sfit
