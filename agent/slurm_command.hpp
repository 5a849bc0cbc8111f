#pragma once

#include "common/process.hpp"

namespace sfit {

/// Runs a Slurm command without the user's variables that would change its output or its cluster.
/// Times are printed as epoch seconds and read in UTC.
Outcome run_slurm(Words arguments);

/// Its output, or NoAnswer.
std::string ask_slurm(const Words& arguments);

} // namespace sfit
