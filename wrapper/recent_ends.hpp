#pragma once

#include "common/config/paths.hpp"
#include "common/state/snapshot.hpp"

namespace sfit {

/// A submission can spare accounting half a second, and not every time. `sfit explain` waits for the truth.
enum class Haste { submitting, none };

/// Adds the runs of this script that have ended since the snapshot was published. It calls sacct at most once, and
/// only if such a job's end is unknown and, in haste, nobody has looked for some seconds. If that fails, the
/// snapshot stays as it is.
void add_recent_ends(Snapshot& snapshot, const StatePaths& paths, const Identity& identity, Haste haste);

} // namespace sfit
