// What sfit would have done for the user's own past jobs.
#pragma once

#include "common/config/config.hpp"

namespace sfit {

/// Prints a table of the modes, if there are jobs enough. Returns a sentence on one job that sfit would have helped,
/// or on why there is none.
std::string preview_modes(const Config& config);

} // namespace sfit
