// The steps of a poll, in their order. Each has a source file of its own, and takes only what it uses.
#pragma once

#include "agent/retry/decide.hpp"
#include "agent/slurm/cluster.hpp"
#include "agent/watch/logs.hpp"
#include "agent/watch/refusals.hpp"
#include "agent/watch/watched_jobs.hpp"
#include "policy/watch/owner_actions.hpp"

#include <set>

namespace sfit {

/// The open watches, with the cluster's clock. The queue is yet to be read.
WatchedJobs load_watched_jobs(Store& store, Cluster& cluster, const Site& site, const Log& log);

/// Learns from the queue what takes no accounting: ids that sbatch did not print or that Slurm has given out again,
/// submit times, and children that deal with a job's failure.
void note_queue(WatchedJobs& jobs);
/// A task that is cancelled while it shares its array's record leaves no trace, in the queue or in accounting. It is
/// known by leaving sooner than MinJobAge allows. `unstarted` is the last poll's, and becomes that of this queue,
/// which was read after `began`.
void note_vanished_tasks(WatchedJobs& jobs, UnstartedTasks& unstarted, Instant began, const Site& site);
/// The tasks that have stopped or left the queue, and the tasks of arrays that are COMPLETING.
std::vector<StoppedTask> stopped_tasks(WatchedJobs& jobs);
/// Unless the task has ended, or has as strong a reason already.
void forbid_retry(WatchedJobs& jobs, TaskRef ref, const StopReason& why);
/// Forbids retries in each array that the user has cancelled as a whole.
void note_cancelled_arrays(WatchedJobs& jobs, const std::vector<StoppedTask>& stopped);

struct Objections {
    /// The failed tasks that their owner has submitted again or requeued, or whose folder is gone.
    std::vector<std::pair<TaskRef, StopReason>> forbidden;
    /// Those whose work a later job may be doing, each with that job's id.
    std::vector<std::pair<TaskRef, std::string>> doubts;
};
Objections owners_objections(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& refs);
/// Forbids the retries under way to which there is such an objection.
void note_owner_actions(WatchedJobs& jobs, Cluster& cluster);
/// Reads the queue, and notes all of the above, for a step that is about to act.
void look_again(WatchedJobs& jobs, Cluster& cluster);
/// For a task that was to be a new job, and whose owner has requeued the old one: that is the retry.
void leave_to_owner(WatchedJobs& jobs, TaskRef ref);
/// For a task whose waiting retry has been cancelled, since that was forbidden.
void end_withdrawn(WatchedJobs& jobs, TaskRef ref);

/// Cancels the waiting retries that have since been forbidden.
void withdraw_retries(WatchedJobs& jobs, Cluster& cluster);
/// Tells the wrapper which failed jobs have a retry under way.
void publish_retries(WatchedJobs& jobs);

/// Gives each task its latest attempt, with one query.
void consult_accounting(Cluster& cluster, const Site& site, std::vector<StoppedTask>& stopped);
/// For a task whose attempt may have been decided on already. Nothing if its end is not known yet. Changes the task
/// only in memory, so that nothing of it is kept unless the decision is.
std::optional<EndedAttempt> diagnose_again(WatchedJobs& jobs, const Site& site, const LogReader& signatures,
                                           LogFinder& finder, const StoppedTask& stopped);
/// Diagnoses each attempt at home that has ended, with one query of accounting, and hands it to the decider.
/// Does nothing to the cluster.
void diagnose_stopped_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site, const LogReader& signatures,
                            RetryDecider& decider);

/// Notes in each task what Slurm had its last attempt ask for. Returns what accounting has of those that the
/// controller has forgotten.
std::map<std::string, RecordedJob> note_shapes(WatchedJobs& jobs, Cluster& cluster, const Site& site,
                                               const std::map<std::string, JobDetails>& details, const TaskRefs& refs);
/// Compares the new jobs, which are still held, with those that they follow. One that lacks something is replaced by
/// one that asks for it, and if that lacks it too, the retry is forbidden.
void compare_new_jobs(WatchedJobs& jobs, Cluster& cluster, const Site& site, const TaskRefs& refs);

/// Retries the tasks whose quick failures have turned out to gather on one node.
void retry_gathered_failures(RetryDecider& decider);

/// Holds the waiting tasks of each array that has reached its `stop_after`. It does so once, until `sfit retry`.
void stop_doomed_arrays(WatchedJobs& jobs, Cluster& cluster);

/// Reads the logs of the running tasks, warns once of a job that will miss its limit, and ends those that have hung for
/// their `stall`.
void look_at_running_jobs(WatchedJobs& jobs, Cluster& cluster, const LogReader& reader);
/// Whether the task's job excludes the nodes that it should, as far as sfit has added any.
bool is_off_bad_nodes(const WatchedJobs& jobs, TaskRef ref);
/// Keeps the pending jobs off their submission's bad nodes, until that lapses.
void update_exclusions(WatchedJobs& jobs, Cluster& cluster);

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
/// One that its owner holds is left as it is.
void replace_job(WatchedJobs& jobs, TaskRef ref, const std::string& why);
/// Leaves to a later poll the tasks whose owner may have just cancelled them or submitted them again, and those that
/// await another array.
void leave_out_of_turn(WatchedJobs& jobs, TaskRefs& refs);
/// A site that refuses all updates refuses a release too. Such a job is replaced by one that is never held.
void release_or_replace(WatchedJobs& jobs, Cluster& cluster, const TaskRefs& held);

/// Why a task that is Resubmitting cannot be a new job from this copy; empty if it can.
std::string obstacle_to_new_job(const SubmissionRecord& record, const SavedJob& saved, const Task& task);
/// The options that give a new job the task's limits and its place.
Words request_options(const SubmissionRecord& record, const Task& task);
/// Carries out the retries as new jobs. Each is submitted held, with a mark in its comment, and released only once
/// its id is on disk. So a job whose submission went unanswered never runs: it is adopted, or cancelled.
void resubmit_tasks(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// Gives the jobs and tasks that still wait the higher limits that their like have turned out to need.
void raise_pending_tasks(RetryDecider& decider, Cluster& cluster);

/// Under `mark_jobs`, marks the comment of each job that a retry or a late raise has changed. It tries once.
void mark_changed_jobs(WatchedJobs& jobs, Cluster& cluster);

/// Points each child whose `afterok` or `aftercorr` failed with an early attempt at the attempt that
/// has replaced it, and releases those that were held for a forgotten parent. Cancels the children that Slurm would
/// have cancelled, once a parent fails for good. Returns the jobs that have a dependency that may yet be met.
std::set<std::string> update_dependents(WatchedJobs& jobs, Cluster& cluster, const Site& site);

/// The ids, of jobs or whole arrays, whose success some pending job is waiting for, as far as Slurm knows.
std::set<std::string> awaited_parents(const Queue& queue);

/// Tells the wrapper which ids now stand for the job, if it has been retried.
void publish_successors(Store& store, const Watch& watch);

// The jobs that plain sbatch has submitted, of which sfit knows only what Slurm keeps.

/// Adds those in the queue that have the name and the folder of one of the failed tasks, and came after its failure.
/// `spooled` are the ids of the wrapper's latest jobs. A watch with one that accounting has yet to show is `undecided`.
void add_plain_namesakes(Resubmissions& like, WatchedJobs& jobs, Cluster& cluster, const TaskRefs& refs,
                         const std::set<std::string>& spooled);

/// Those of the failures that an `afterany` or `afternotok` child deals with, although no poll saw that child wait.
/// Slurm erases a dependency once it is met, but keeps the command line.
std::vector<std::pair<TaskRef, StopReason>> handled_failures(WatchedJobs& jobs, Cluster& cluster,
                                                             const TaskRefs& failed);

} // namespace sfit
