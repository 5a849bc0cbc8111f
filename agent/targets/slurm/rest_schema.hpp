#pragma once

// What slurmrestd's messages look like: in version 0.0.38, and from 0.0.40 on.

#include "agent/output/json.hpp"
#include "agent/targets/target.hpp"

namespace sfit {

/// The last number of the newest version that the server offers and sfit was checked against; failing
/// that, of the oldest later one. Throws Rejected.
int choose_api_version(const Json& specification);

/// The job's options as members of its description. Throws Rejected with the name of one that has no counterpart.
Json shape_members(const JobBundle& bundle, int version);

/// slurmrestd ignores #SBATCH lines, so all is stated here.
Json submission_body(const JobBundle& bundle, const TargetConfig& config, int version);

/// From an entry of the controller's `jobs`, or of accounting's.
RemoteJob read_rest_job(const Json& job);

/// Later versions do not show which partition is the default. One without a name then stands for it, with the limits
/// that all of them allow.
Site read_rest_site(const Json& partitions, const Json& nodes);

} // namespace sfit
