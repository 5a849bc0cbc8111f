#pragma once

#include "policy/slurm/ceilings.hpp"

namespace sfit {

/// A part of a request that no node or limit of the site can ever meet.
struct UnmetRequest {
    enum Part { time, memory, cpus, nodes, gpus };
    Part part = time;
    double asked = 0; ///< for the whole job
    double most = 0;
};

/// Nothing if the request can be met, or if the job's partitions are not known. `may_spread` says that Slurm may put
/// its tasks on more nodes than the placement has.
std::optional<UnmetRequest> unmet_request(const Site& site, const Demand& demand, bool may_spread);

} // namespace sfit
