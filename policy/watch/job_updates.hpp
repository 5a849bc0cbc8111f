#pragma once

#include "policy/slurm/pending_reason.hpp"
#include "policy/watch/job_matching.hpp"
#include "policy/watch/watch.hpp"

namespace sfit {

/// The job's limits in the wrapper's terms, whatever form Slurm or a filter has given its memory.
Resources limits_of(const SubmissionRecord& record, const QueuedJob& job);

/// The job where Slurm has put it, with the limits that it has.
Demand demand_of(const SubmissionRecord& record, const QueuedJob& job);

/// Sets the chosen limits, and takes back any CPUs that Slurm added for more memory than that.
JobUpdate update_to(const SubmissionRecord& record, const Resources& limits, PerResource<bool> chosen,
                    const QueuedJob& job);

/// What is still to be raised. Limits that the user has raised further stay.
JobUpdate shortfall(const SubmissionRecord& record, const Resources& limits, const QueuedJob& job);

/// How scontrol gives a pending job this option of sbatch's; nothing if it cannot.
std::optional<std::string> setting_for(std::string_view option, const std::string& value);

/// What the pending job of a task that is being requeued still lacks, or has too much of to start.
JobUpdate update_for_retry(const SubmissionRecord& record, const Task& task, const QueuedJob& job);

/// The comment that the task's present job should have, which is the same unless it is to be marked as changed.
std::string comment_for(const SubmissionRecord& record, const Task& task, const std::string& comment);

/// The job's limits without the wrapper's changes that are still in force.
Resources limits_as_requested(const Watch& watch, const QueuedJob& job);

/// The job for blockage_of(). `running` are its owner's jobs that hold resources.
ChangedJob changed_job(const Site& site, const SubmissionRecord& record, const QueuedJob& job, const Resources& before,
                       const std::vector<const QueuedJob*>& running, Instant now);

/// Adds the limit that blocked the job to those that the site is known to have.
void note_blockage(Site& site, const Placement& placement, const ChangedJob& job, const Blockage& blockage,
                   Instant now);

/// Notes where the task's shape shows that its owner had moved it, so that its retry is sized for that place.
void keep_owners_place(const Site& site, const SubmissionRecord& record, Task& task);

/// What is still to be done for the job to be as its owner submitted it.
JobUpdate update_to_put_back(const Site& site, const Watch& watch, const QueuedJob& job);

struct Knowledge {
    const Model& model;
    const History& history;
    double kill_budget;
    double raise_budget;
    Stake in_flight; ///< of the user's other submissions
};

/// The limits that the watch's waiting tasks should be raised to, by their group; zero for one that is to stay as it
/// is.
LateRaise limits_while_waiting(const Watch& watch, const Queue& queue, const Site& site, const Knowledge& known,
                               Instant now);

} // namespace sfit
