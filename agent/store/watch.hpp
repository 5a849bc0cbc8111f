#pragma once

#include "common/state/records.hpp"

namespace sfit {

/// The numbers are stored.
enum class TaskState {
    watching,     ///< an attempt is pending or running, or its end is not known yet
    requeueing,   ///< a retry in place has been decided
    resubmitting, ///< a retry as a new job has been decided
    releasing,    ///< the new job exists, held
    completed,
    failed,
    cancelled,
    forgotten,
    away,      ///< on a trip to a remote target
    replacing, ///< its pending job is to be cancelled, and a new one submitted
};
std::string_view name_of(TaskState state);

/// A watched job, or one task of a watched array.
struct Task {
    int number = -1; ///< its array index
    std::string slurm_id;
    TaskState state = TaskState::watching;
    int attempt = 1;

    // Slurm reuses ids, and sets Submit anew at each requeue, so these tell jobs and attempts apart.
    Instant first_submit; ///< of the first attempt under slurm_id; by our own clock until `seen`
    bool seen = false;
    Instant handled_submit; ///< of the last attempt that has been decided on

    Resources limits;      ///< of the present attempt, or of the one decided
    Resources outgrown;    ///< of the failed attempt that the present one follows
    Resources blocked;     ///< that its pending job has, and cannot start with
    Resources early_raise; ///< what its siblings needed, and Slurm is asked to give it before it starts
    int cpus = 0;          ///< if a retry has changed them
    std::string partition; ///< likewise
    double retry_core_hours = 0;
    std::string no_retry; ///< why there will be none
    std::string outcome;
    bool notice_due = false;
    bool step_killed = false; ///< it completed, but a step was killed for memory

    Words logs; ///< of the failed attempt
    bool update_answered = false;
    bool was_requeueable = true; ///< when it was first seen; if not, that was the site's doing and not its owner's
    bool held = false;           ///< by sfit, until its new limits are in place
    bool cannot_hold = false;    ///< the site refuses to release a job
    std::string mark;            ///< in the comment of the new job

    Instant missing_since;

    std::string target;   ///< of the present attempt, unless that is at home
    std::string trip;     ///< the token of the latest
    std::string stand_in; ///< the held job that its children wait for while it is away
    bool stand_in_refused = false;
    Instant stand_in_sent; ///< when one was last submitted, which may not show in the queue yet
    Words home_logs;       ///< where a remote attempt's logs go
    Words failed_targets;
    int lost_submissions = 0;
    std::optional<std::string> sent_by_hand_to; ///< a target's name, or empty for any; it stands for the opt-in
    bool may_migrate = false;                   ///< given up on, but `sfit migrate` could still move it

    bool concluded() const { return state >= TaskState::completed && state <= TaskState::forgotten; }
    bool needs_stand_in() const { return state == TaskState::away || state == TaskState::resubmitting; }
};

/// A submission, and its tasks if it is watched.
struct Watch {
    SubmissionRecord record;
    std::vector<Task> tasks; ///< by number
    bool open = false;       ///< the agent has work on it
    Instant changed;

    /// The id under which the user knows the task, whatever Slurm calls its present attempt.
    std::string id_of(const Task& task) const;
    Task* find(int number);
    bool retried() const;
    bool may_migrate() const;
};

std::vector<Task> tasks_of(const SubmissionRecord& record);

/// Tells the history of the retries that are under way.
void note_retries(History& history, const std::vector<Watch>& watches);

/// Why a job whose child runs on its failure is not retried.
std::string handled_by(std::string_view child, std::string_view dependency_type);

} // namespace sfit
