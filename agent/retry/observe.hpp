#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Learns from the queue what takes no accounting: ids that sbatch did not print, submit times,
/// and children that deal with a job's failure.
void note_queue(Round& round);

/// A task that is neither pending nor running.
struct StoppedTask {
    TaskRef ref;
    const QueuedJob* queued = nullptr;
    std::optional<JobRecord> attempt; ///< its latest, if accounting has it
};

/// The tasks that have stopped or left the queue.
std::vector<StoppedTask> stopped_tasks(Round& round);

/// Fills in the attempts, with one query.
void consult_accounting(Round& round, std::vector<StoppedTask>& stopped_list);

/// Forbids retries in each array that the user has cancelled as a whole.
void note_cancelled_arrays(Round& round, const std::vector<StoppedTask>& stopped_list);

} // namespace sfit
