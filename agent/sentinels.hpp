#pragma once

#include "agent/slurm/cluster.hpp"
#include "agent/store/store.hpp"

namespace sfit {

/// Posts a sentinel behind each watched job in the queue that has none. If there is work that no
/// job's end will bring a sentinel to, and `unsettled` says so, posts one that starts at once.
void post_missing_sentinels(Store& store, Cluster& cluster, const Config& config, bool unsettled);

} // namespace sfit
