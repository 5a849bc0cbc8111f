// The user's jobs as one list, from the queue, accounting and the watches together.
#pragma once

#include "policy/ending/diagnosis.hpp"
#include "policy/progress/look.hpp"
#include "policy/slurm/pending_reason.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/watch.hpp"

namespace sfit {

/// How far back the list of jobs and the note of a failure look, so that Monday shows the weekend.
constexpr Seconds status_span = std::chrono::days(3);
/// For all jobs, and for one that is not among the latest.
constexpr Seconds longest_status_span = std::chrono::days(30);

/// The most urgent comes first. A blocked task is pending, and will not start unless somebody acts. One that ran
/// to its limit has done so on purpose.
enum class Standing {
    failed,
    blocked,
    retrying,
    running,
    remote,
    pending,
    watched,
    unknown,
    cancelled,
    to_limit,
    completed
};
std::string_view name_of(Standing standing);

/// What `sfit retry` says to a failure. Neither member is set where it has not been asked, or cannot tell yet.
struct NextStep {
    std::optional<Words> options; ///< with which it would run the job again
    std::string refusal;          ///< or why it would not
    bool partition_helps = false; ///< those options are for the first of the task's other partitions
};

/// A job, or one task of an array. Each pointer is null where that source has nothing.
struct RecentTask {
    int number = -1;
    Standing standing = Standing::unknown;
    Instant since;
    const QueuedJob* queued = nullptr;
    const JobRecord* attempt = nullptr;     ///< its latest
    const Task* task = nullptr;             ///< only if the agent's word on it counts
    Outlook outlook;                        ///< if it is pending
    Diagnosis diagnosis;                    ///< if it has ended
    std::optional<std::string> repeated_as; ///< the job by which its owner has submitted it again
    ToLimit to_limit = ToLimit::no;
    JobId failed_parent; ///< whose failure keeps it from starting
    NextStep next;       ///< for it, or for that parent
    Resources larger;    ///< the limit to ask for in place of one that ran out, for each node, if the site allows more
    Words partitions;    ///< the others that would take it, where its own allows too little
    bool dismissed = false;
    bool awaits_blame = false; ///< it has failed, but is retried if other runs of its script show its node to be bad
    // If it is running:
    std::optional<Look> look;
    Hang hang = Hang::none;
    bool logs_as_submitted = false; ///< so the agent reads the same logs
    bool has_agent = false;         ///< one is running, or will be once the job is watched
    std::optional<Seconds> need;    ///< of time, if that is more than its limit
    Mebibytes memory;               ///< in use; zero if that is not known
    int gpus = 0;

    bool needs_attention() const;
    /// It has steps, and none of them is a script.
    bool is_interactive() const {
        return attempt != nullptr && !attempt->steps.empty() && attempt->batch_step() == nullptr;
    }
    bool is_live() const { return standing > Standing::failed && standing <= Standing::watched; }
};

struct RecentJob {
    std::string id;
    std::string name;
    Instant submitted;
    const SubmissionRecord* record = nullptr; ///< null unless sfit knows its submission
    std::vector<RecentTask> tasks;            ///< by number, and never none
    bool is_whole = true;                     ///< none of its tasks is left out of those
    bool is_complete = false;                 ///< its submission has been looked for

    std::string id_of(const RecentTask& task) const;
    /// Leaves out the tasks that are not named, which may be all.
    void keep_tasks_of(const JobId& named);
    /// The one that most needs its owner's eye.
    const RecentTask& leading_task() const;
};

/// Whether it is one of the jobs that sfit submits for its own ends.
bool is_helper_job(std::string_view name);

/// Oldest first. A watch stands for all of its retries. Without a queue, the states of accounting are taken as they
/// are. The result points into the arguments.
std::vector<RecentJob> recent_jobs(const std::optional<Queue>& queue, const std::vector<JobRecord>& attempts,
                                   const std::vector<Watch>& watches, const Site& site);

/// Gives the task its diagnosis and, unless the agent has settled that, its standing.
void judge_ending(RecentTask& task, Diagnosis diagnosis, const Site& site);

/// Looks for other partitions, for a task that can never start in its own or can have no more there. It then has the
/// `larger` limit that the first of them allows.
void find_partitions(RecentTask& task, const Site& site, const Words& paid);

/// Gives a running task what the look shows. If it will miss its limit, that includes the `larger` one, and any other
/// partitions that this takes.
void judge_running(RecentTask& task, const Look& look, const SubmissionRecord* record, const Site& site,
                   const Words& paid, Instant now);

/// Whether the task has ended at its time limit, and its owner has not said that it is meant to finish.
bool may_be_on_purpose(const RecentJob& job, const RecentTask& task);

/// Gives those that ran to their limit on purpose that standing. `stored` are the user's runs in the history, and
/// `attempts` what accounting has, which may be more recent.
void note_runs_to_limit(std::vector<RecentJob>& jobs, std::vector<Run> stored, const std::vector<JobRecord>& attempts,
                        const Site& site);

} // namespace sfit
