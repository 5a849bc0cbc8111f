#pragma once

#include "common/state/snapshot.hpp"

namespace sfit {

/// Whether every number is one that a history could hold. A checksum proves only that the bytes are the writer's.
bool makes_sense(const Snapshot& snapshot);

} // namespace sfit
