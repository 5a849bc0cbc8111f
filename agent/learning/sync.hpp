#pragma once

#include "agent/slurm/cluster.hpp"
#include "agent/store/store.hpp"

namespace sfit {

struct SyncStep {
    std::int64_t new_runs = 0;
    double done = 1; ///< below 1 while windows remain
};

/// Learns one bounded window of the user's accounting: the newest that is missing, then the past
/// back to `history_days`. `until` stays the same for all the steps of one sync.
SyncStep sync_window(Store& store, Cluster& cluster, Instant until, int history_days);

/// A whole sync, published as it goes. Returns how many runs were new. In the background it gives way to another
/// writer.
std::int64_t sync_history(const Config& config, bool background);

/// Submissions with a cut that have left the queue. Call it before a sync, and settle_cuts() after
/// that sync is published, so that no cut stops counting as in flight before its result is known.
std::vector<SubmissionRecord> ended_cuts(Store& store, Cluster& cluster);
void settle_cuts(Store& store, const std::vector<SubmissionRecord>& records);

/// Whether Slurm has a cluster to ask here. Where no slurm.conf can be found, this asks Slurm for the cluster's name,
/// and makes the folder of that name, which jobs use, one with the folder that this login node uses.
bool find_cluster(const Config& config);

/// The folder that jobs would use, if it has a history of its own and so could not be made one with `paths`.
std::optional<std::string> separate_folder(const StatePaths& paths, const std::string& cluster);

} // namespace sfit
