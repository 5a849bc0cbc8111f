#pragma once

#include "agent/store/run_table.hpp"
#include "policy/slurm/accounting.hpp"
#include "policy/watch/watch.hpp"

namespace sfit {

/// Moves the wrapper's records from the spool into the history. A damaged one is set aside.
void drain_spool(Store& store);

/// Records in the spool that need the agent.
std::vector<SubmissionRecord> spooled_watches(const StatePaths& paths);
bool spool_needs_agent(const StatePaths& paths);

/// How often the wrapper has stood aside, by reason: in the history, and still in the spool.
std::map<std::string, std::int64_t> all_asides(const StatePaths& paths);

/// The run, with what only the wrapper knew: the script, and the user's own request. `asked` is the memory that
/// sfit asked Slurm to give this attempt.
Run run_of_submission(Store& store, const JobRecord& attempt, Ending ending, SubmissionRecord record, const Site& site,
                      Mebibytes asked);

/// Stores accounting records as runs, each joined to its submission if there is one.
class RunIntake {
public:
    RunIntake(Store& store, Site site);

    /// Attempts at one job must arrive in order. Returns whether the history changed.
    bool add(const JobRecord& attempt, Ending ending, bool own);

private:
    std::optional<SubmissionRecord> submission_of(const JobRecord& attempt);

    Store& store_;
    Site site_;
    std::optional<Instant> earliest_submission_;
    std::map<std::string, int> restarts_;
};

} // namespace sfit
