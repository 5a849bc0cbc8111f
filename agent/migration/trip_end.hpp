#pragma once

#include "agent/retry/poll_context.hpp"
#include "agent/targets/downloads.hpp"

namespace sfit {

/// How a remote attempt ended, from its target's record and the files that have come.
struct RemoteResult {
    JobRecord record;
    Diagnosis diagnosis;      ///< the ending is unknown if the target has forgotten the job
    std::string target_fault; ///< if the script never started
    std::string undelivered;  ///< why the results could not be put in place
    Words notes;
    bool keep_files = false;
};

/// Diagnoses the attempt, and puts its logs and results in place. It may be repeated.
RemoteResult collect_result(const Round& round, TaskRef ref, const Trip& trip, const DownloadFolder& downloads,
                            const std::string& address);

// Each of these settles the trip and moves its task on, and must be called in a transaction.

void finish_trip(Round& round, TaskRef ref, Trip& trip, const RemoteResult& result);

/// For a trip on which the script never ran: the task is decided on again, or goes back to its queue.
/// `last_chance` keeps it from this target.
void abandon_trip(Round& round, TaskRef ref, Trip& trip, const std::string& why, bool last_chance);

/// For a task whose attempt in a paid partition has ended.
void settle_in_place(Round& round, TaskRef ref, const JobRecord& attempt, Ending ending);

} // namespace sfit
