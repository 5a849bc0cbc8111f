// The steps of a poll, in their order. Each has a source file of its own, and takes only what it uses.
#pragma once

#include "agent/retry/decide.hpp"
#include "agent/slurm/cluster.hpp"

#include <set>

namespace sfit {

/// Learns from the queue what takes no accounting: ids that sbatch did not print, submit times,
/// and children that deal with a job's failure.
void note_queue(WatchedJobs& jobs);

/// The tasks that have stopped or left the queue.
std::vector<StoppedTask> stopped_tasks(WatchedJobs& jobs);

/// Forbids retries in each array that the user has cancelled as a whole.
void note_cancelled_arrays(WatchedJobs& jobs, const std::vector<StoppedTask>& stopped);

/// Diagnoses each attempt at home that has ended, with one query of accounting, and hands it to the decider.
/// Does nothing to the cluster.
void diagnose_stopped_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site,
                            const std::vector<Signature>& signatures, RetryDecider& decider);

/// Slurm accepts many a job that it will never start, and only says so afterwards. This puts the user's request
/// back where a change by the wrapper blocks a job, and lowers or gives up a retry that is blocked.
/// It may read the site again. Returns the tokens of the submissions whose changed jobs are still pending.
std::set<std::string> check_starts(WatchedJobs& jobs, Cluster& cluster, Site& site);

/// Carries out the retries in place that have been decided: requeue, raise the limits, read them back, and only
/// then lift Slurm's two-minute delay. A job is held only where there is no such delay, since a crash would strand it.
void requeue_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// Sends each task's update unless it is empty, like ones in one call, and then reads the queue. Slurm refuses a call
/// if it refuses any part, having done the rest, so only the queue tells what came of it.
void send_updates(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& refs,
                  const std::function<JobUpdate(TaskRef)>& update_for,
                  const std::function<void(Task&, const Reply&)>& on_answer);

/// Decides that a new job is to take the place of the task's pending one.
inline void replace_job(WatchedJobs& jobs, TaskRef ref, const std::string& why) {
    jobs.transition(ref, Replacing{}, why + ", so it is to be a new job");
}

/// A site that refuses all updates refuses a release too. Such a job is replaced by one that is never held.
void release_or_replace(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& held);

/// Sets the failed attempt's logs aside. If that fails, ends the task and returns false.
bool keep_logs(WatchedJobs& jobs, TaskRef ref);

/// Carries out the retries as new jobs. Each is submitted held, with a mark in its comment, and released only once
/// its id is on disk. So a job whose submission went unanswered never runs: it is adopted, or cancelled.
void resubmit_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// Gives an array's pending tasks the limits that its other tasks turned out to need.
void raise_pending_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// Points each child whose `afterok` or `aftercorr` failed with an early attempt at the attempt that
/// has replaced it. Cancels the children that Slurm would have cancelled, once a parent fails for good.
/// Returns the jobs that have a dependency that may yet be met.
std::set<std::string> update_dependents(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// The ids, of jobs or whole arrays, whose success some pending job is waiting for, as far as Slurm knows.
std::set<std::string> awaited_parents(const Queue& queue);

/// Tells the wrapper which ids now stand for the job, if it has been retried.
void publish_successors(const StatePaths& paths, const Watch& watch);

/// Tells the configured command of the rescues and surrenders that it has not heard of. A notice is
/// struck off only once it is sent, so a crash may repeat one, but loses none.
void send_notices(WatchedJobs& jobs, const Words& command, const std::string& cluster_name);

} // namespace sfit
