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

} // namespace sfit
