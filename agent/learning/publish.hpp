#pragma once

#include "agent/learning/site_cache.hpp"

namespace sfit {

/// Gives the wrapper the history as it now stands.
void publish_snapshot(Store& store, const Model& model, const Config& config);
/// Gives the wrapper the stored site, and leaves the rest of its snapshot as it is.
void publish_site(Store& store);

bool snapshot_is_usable(const StatePaths& paths);

} // namespace sfit
