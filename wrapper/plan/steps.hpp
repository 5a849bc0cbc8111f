// The steps that fill a plan. plan.cpp takes them in order.
#pragma once

#include "wrapper/plan/plan.hpp"

namespace sfit {

/// The job waits so long for its updates, and starts by itself if they never come.
constexpr std::string_view wait_for_update = "--begin=now+15";

/// Fills the plan's record with what the submission asks for, and with Slurm's defaults for the rest.
/// Throws StandAside if its array is not valid.
void describe_job(Plan& plan, const Submission& submission, const Words& environment, const Identity& identity);

/// Finds which limits of a described job must stay as they are, and whether it can be retried.
void find_exemptions(Plan& plan, const Submission& submission, const Words& environment);

/// Before that: the settings of the partitions in which it may run.
void take_partition_settings(Plan& plan, const Submission& submission, const Identity& identity);

/// For a manager's job that is left alone: enough for its runs to be learned under its rule.
void describe_managed_job(Plan& plan, const Submission& submission);

/// Sizes a described job within its exemptions, and adds the options that give it those limits. Where a change might
/// block the job, and it is not known whether one can be undone, the plan gets an update instead.
void adjust_limits(Plan& plan, const Submission& submission, Haste haste);

/// Warns of each thing that Slurm accepts, and that will make the job fail or never start. Files that are slow to
/// answer draw no warning.
void warn_of_sure_failures(Plan& plan, const Submission& submission);

/// For a described job: reads the paths of `progress=` and `done=` as a shell would, gives a job that resumes its
/// guard, and warns of what would make its segments gain nothing.
void arrange_resume(Plan& plan, const Submission& submission, const Words& environment);

/// For a job that waits for a watched job to succeed: keeps Slurm from cancelling it at the
/// parent's first failure, and points it at the attempts that have taken the parent's place.
void arrange_as_child(Plan& plan, const Submission& submission);

} // namespace sfit
