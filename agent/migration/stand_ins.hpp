#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Keeps a held job in the queue for each task that is away. Slurm takes a dependency on an id that it has
/// forgotten as met, so a child needs one to wait for. Cancelling it withdraws the task.
void post_stand_ins(Round& round);

/// Has the task's remote job cancelled.
void withdraw(Store& store, const Task& task, std::list<Trip>& trips);

} // namespace sfit
