#pragma once

#include "common/config/paths.hpp"

namespace sfit {

/// Whether Slurm has a cluster to ask here. Where no slurm.conf can be found, this asks Slurm for the cluster's name,
/// and makes the folder of that name, which jobs use, one with the folder that this login node uses.
bool find_cluster(const Config& config);

/// The folder that jobs would use, if it has a history of its own and so could not be made one with `paths`.
std::optional<std::string> separate_folder(const StatePaths& paths, const std::string& cluster);

} // namespace sfit
