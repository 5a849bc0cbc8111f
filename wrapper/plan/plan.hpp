#pragma once

#include "common/config/paths.hpp"
#include "common/state/snapshot.hpp"
#include "common/state/spool.hpp"
#include "policy/watch/submission_record.hpp"
#include "wrapper/job/managers.hpp"
#include "wrapper/job/script_habits.hpp"

#include <atomic>
#include <memory>

namespace sfit {

/// A submission can spare accounting half a second, and not every time. `sfit explain` waits for the truth.
/// So does a workflow manager's retry, for a while.
enum class Haste { submitting, retrying, none };

/// How much longer than usual the plan of such a retry may take.
constexpr Seconds grace_for_retry{20};

/// The id of a job with this very program that the queue shows to have failed, and whose end is not learned yet.
std::optional<std::string> failed_try_of(const StatePaths& paths, const Identity& identity);
/// Waits up to ten seconds for accounting to have all of the job's end, and returns whether it does.
bool await_end(const std::string& job_id);

/// Adds the runs of this script that have ended since the snapshot was published. It calls sacct at most once, and
/// only if such a job's end is unknown and, in haste, nobody has looked for some seconds. If that fails, the
/// snapshot stays as it is.
void add_recent_ends(Snapshot& snapshot, const StatePaths& paths, const Identity& identity, Haste haste);

/// What the wrapper means to do with a submission. Making one changes nothing but the note of the last look at
/// accounting, and the stake that it holds.
struct Plan {
    std::optional<StandAside> aside;
    Config config;
    std::optional<StatePaths> paths;

    Words added_options;
    std::string probe;                  ///< the command that starts it, if the job is to be measured
    std::string guard;                  ///< see plan_resume.cpp
    std::optional<std::string> script;  ///< for Slurm, if that is not the user's as it stands
    std::optional<JobUpdate> update;    ///< the change of limits, where that is to be made once the job is in the queue
    std::vector<Resources> task_limits; ///< for each group of an array, if some are to be brought down then
    std::optional<Seconds> time;        ///< as it will be submitted, whoever stated it
    std::optional<MemoryLimit> memory;
    SubmissionRecord record;

    std::optional<ManagedJob> managed;
    /// Set once planning is to wait for accounting or for the inputs of an array, which is worth more time than any
    /// other step gets.
    std::shared_ptr<std::atomic<bool>> is_waiting = std::make_shared<std::atomic<bool>>();

    Exemptions exemptions;
    std::shared_ptr<const Snapshot> snapshot; ///< what `sizing` points into
    Sizing sizing;
    Words warnings;
    std::string advice_once; ///< for the first job of its family that could show it
    std::string advice_if_refused;
};

/// The first step of a plan: the settings, and whether the job opts in. Never throws: a failure is a plan to stand
/// aside.
Plan start_plan(const SfitLines& lines);

/// The same from the script and the variables alone, on top of these settings.
Plan start_plan_without_files(const SfitLines& lines, const Config& config = {});

/// The step after `start_plan`, which reads the state. Never throws.
Plan complete_plan(Plan plan, const Submission& submission, const Words& environment, Haste haste = Haste::submitting);

/// In its place, for a job that has gone in already: only its record, its probe and its guard.
Plan describe_submission(Plan plan, const Submission& submission, const Words& environment, const Site& site);

/// For a submission that could not be read or planned, and so may be null.
Plan plan_to_stand_aside(Plan plan, StandAside aside, const Submission* submission);

/// Makes it the plan of a job that goes in as the user wrote it, for a reason that is counted. It can still be watched.
void drop_adjustments(Plan& plan, std::string_view why, std::string explanation);

/// For a refused job whose other changes keep it, or its children, from starting early. False for any other.
bool drop_new_limits(Plan& plan);

/// Completes the record of a job that Slurm has taken. `cluster` is empty unless it is another.
void note_submitted(Plan& plan, const std::string& job_id, const std::string& cluster);

/// Makes the plan's update, if it has one, once the job is in the queue. If Slurm takes that, it will take another to
/// undo it. If not, the job starts as its owner submitted it. Then brings down the tasks of an array that need less.
void change_limits_in_queue(Plan& plan);

} // namespace sfit
