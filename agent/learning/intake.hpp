#pragma once

#include "agent/store/run_table.hpp"
#include "common/os/deadline.hpp"
#include "policy/slurm/accounting.hpp"
#include "policy/watch/watch.hpp"

namespace sfit {

/// Moves the wrapper's records from the spool into the history. A damaged one is set aside.
void drain_spool(Store& store);

std::vector<SubmissionRecord> spooled_records(const StatePaths& paths, std::string_view suffix = "");
bool spool_needs_agent(const StatePaths& paths);

/// How often the wrapper has stood aside, by reason: in the history, and still in the spool.
std::map<std::string, std::int64_t> all_asides(const StatePaths& paths);

/// The run, with what only the wrapper knew: the script, and the user's own request. `asked` is the memory that
/// the agent asked Slurm to give this attempt.
Run run_of_submission(Store& store, const JobRecord& attempt, Ending ending, const SubmissionRecord& record,
                      const Site& site, std::optional<Mebibytes> asked = {});

/// Numbers the attempts at each job, which must arrive in order.
class AttemptCounter {
public:
    int number_of(const JobRecord& attempt);

private:
    std::map<std::string, int> restarts_;
};

/// Stores accounting records as runs, each joined to its submission if there is one.
class RunIntake {
public:
    RunIntake(Store& store, Site site);

    /// Returns whether the history changed.
    bool add(const JobRecord& attempt, int number, Ending ending, bool own);

private:
    std::optional<SubmissionRecord> submission_of(const JobRecord& attempt);
    /// Adds the cause and the progress, for a job that the agent does not watch, and whose logs have its id in their
    /// names.
    void read_logs_of(const JobRecord& attempt, const SubmissionRecord& record, const Run& run);

    Store& store_;
    Site site_;
    std::optional<Instant> earliest_submission_;
    std::optional<LogReader> reader_;
    Deadline deadline_; ///< for reading logs
};

} // namespace sfit
