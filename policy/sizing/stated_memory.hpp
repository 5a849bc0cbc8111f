#pragma once

#include "policy/base/units.hpp"

namespace sfit {

/// The most memory that a job's commands say they will use on a node with these CPUs and this request. A size
/// may be meant for each thread or for all, and a bare number in any unit, so the largest reading that the
/// request covers counts. Nothing if a command takes its size from something that cannot be read here.
std::optional<Mebibytes> stated_memory(std::string_view commands, int cpus, Mebibytes request);

} // namespace sfit
