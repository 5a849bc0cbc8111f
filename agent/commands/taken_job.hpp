// Finds a job that its owner names, however it was submitted, for `sfit retry` and `sfit watch`.
#pragma once

#include "agent/slurm/cluster.hpp"
#include "agent/store/watch_table.hpp"

namespace sfit {

struct TakenJob {
    Watch watch;                   ///< with its tasks; not yet stored, if it was not watched
    std::vector<int> numbers;      ///< of the tasks that were named; none for all
    std::optional<SavedJob> saved; ///< what a new job would be made from; nothing if that is in doubt
    bool was_saved = false;        ///< at submission, with the job's own environment
    std::string doubt;             ///< why there is no `saved`; it can follow "because"
    std::string script_note;       ///< if the script's file is not what the job ran
    Words arguments;               ///< of sbatch, as far as they are known
    bool quotes_lost = false;      ///< from those

    TaskRefs named_tasks(Watch& own) const;
    /// The command that submitted it, with these options too.
    std::string command(const Words& extra) const;
};

/// `text` is such as 123, 123_4 or 123_[4-7,9]. An Error if it is none of the user's batch jobs, or one that sfit
/// leaves alone.
TakenJob take_job(Store& store, Cluster& cluster, const Site& site, const Queue& queue, const std::string& text);

/// Stores the watch as open, with what a new job needs.
void keep_job(Store& store, const TakenJob& job, const Watch& watch);

/// Opens the history for either command, with the site known to it and to the wrapper.
std::unique_ptr<Store> open_with_site(const StatePaths& paths, Cluster& cluster, const Config& config);

} // namespace sfit
