#pragma once

#include "agent/cluster.hpp"
#include "agent/store.hpp"
#include "policy/diagnosis.hpp"

namespace sfit {

/// The state folder was filled from another cluster than the one that answers.
class OtherCluster : public Error {
public:
    using Error::Error;
};

/// The model that `sfit train` left, else the site's, else the shipped one.
Model load_model(const std::optional<StatePaths>& paths);

Model read_model(const std::string& path);

/// The shipped log signatures, after the user's and the site's.
std::vector<Signature> load_signatures();
std::vector<Signature> parse_signatures(std::string_view toml, const std::string& file_name);

/// As last learned; empty if Slurm has never answered.
Site stored_site(Store& store);

/// Asks Slurm again if what is stored is older than `max_age`. Returns whether anything changed.
/// Throws NoAnswer or OtherCluster.
bool refresh_site(Store& store, Cluster& cluster, Seconds max_age);

/// Gives the wrapper the history as it now stands.
void publish_snapshot(Store& store, const Model& model, const Config& config);
bool snapshot_is_usable(const StatePaths& paths);

} // namespace sfit
