#pragma once

#include "common/config/paths.hpp"

namespace sfit {

/// Leaves word of what keeps the agent from its work; empty for nothing. Never fails.
void write_trouble(const StatePaths& paths, const std::string& trouble);

/// That word as a sentence for the user, with the time since when it has held; empty if there is none.
std::string agents_trouble(const StatePaths& paths);

} // namespace sfit
