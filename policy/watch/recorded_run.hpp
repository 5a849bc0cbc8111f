#pragma once

#include "policy/slurm/queue.hpp"
#include "policy/watch/submission_record.hpp"

namespace sfit {

/// What the queue shows of an ended job that accounting does not have.
JobRecord record_of(const QueuedJob& job, const std::string& user, const Resources& limits);

/// Whether the job has ended, and accounting has the end of each of its steps.
bool is_fully_recorded(const JobRecord& attempt);

/// How an attempt ended, from accounting alone. Nothing if it never started or has not ended.
std::optional<Ending> recorded_ending(const JobRecord& record, const MemoryAccounting& accounting = {});

/// That ending, as it is to be read for a script with these habits.
Ending ending_given(const ScriptHints& hints, const JobRecord& attempt, Ending recorded,
                    const MemoryAccounting& accounting);

/// What accounting does not say of an attempt.
struct AttemptContext {
    std::optional<Mebibytes> asked; ///< the memory that the agent asked Slurm to give it
    int number = 1;
    std::optional<Run> first; ///< of its task, if this is a later one
};

/// The run, with what only the wrapper knew: the script, and the user's own request.
Run submitted_run(const JobRecord& attempt, Ending ending, SubmissionRecord record, const Site& site,
                  const AttemptContext& context);

struct SubmissionEnds {
    std::vector<Run> runs;
    bool over = false; ///< every task has ended, and accounting has all of its steps
};

/// What these attempts, in order of submission, show of one submission. They may be those of other jobs too.
SubmissionEnds ends_of(const SubmissionRecord& record, const std::vector<JobRecord>& attempts, const Site& site);

} // namespace sfit
