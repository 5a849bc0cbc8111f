#pragma once

#include "agent/slurm/cluster.hpp"
#include "agent/store/store.hpp"

namespace sfit {

/// The state folder was filled from another cluster than the one that answers.
class OtherCluster : public Error {
public:
    using Error::Error;
};

/// As last learned; empty if Slurm has never answered.
Site stored_site(Store& store);
void store_site(Store& store, const Site& site);

/// Asks Slurm again if what is stored is older than `max_age`. Returns whether anything changed.
/// Throws NoAnswer or OtherCluster.
bool refresh_site(Store& store, Cluster& cluster, Seconds max_age);
/// The same, without holding the history while Slurm is asked.
bool refresh_site(const StatePaths& paths, Cluster& cluster, Seconds max_age);

/// Gives the wrapper the history as it now stands.
void publish_snapshot(Store& store, const Model& model, const Config& config);
/// Gives the wrapper the stored site, and leaves the rest of its snapshot as it is.
void publish_site(Store& store);

bool snapshot_is_usable(const StatePaths& paths);

} // namespace sfit
