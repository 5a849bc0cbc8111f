#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Carries out the retries in place that have been decided: requeue, raise the limits, read them back, and only
/// then lift Slurm's two-minute delay. A job is held only where there is no such delay, since a crash would strand it.
void requeue_tasks(Round& round);

/// Cancels pending retries for good.
void give_up_on(Round& round, const TaskRefs& refs, const std::function<std::string(TaskRef)>& why);

/// Decides that a new job is to take the place of the task's pending one.
void replace_job(Round& round, TaskRef ref, const std::string& why);

/// A site that refuses all updates refuses a release too. Such a job is replaced by one that is never held.
void release_or_replace(Round& round, const TaskRefs& held);

/// Sets the failed attempt's logs aside. If that fails, concludes the task and returns false.
bool keep_logs(Round& round, TaskRef ref);

} // namespace sfit
