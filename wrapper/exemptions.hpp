#pragma once

#include "wrapper/stand_aside.hpp"
#include "wrapper/submission.hpp"

namespace sfit {

/// Why the whole submission is to be left alone, if it is. An Error if a managers.toml has a mistake.
std::optional<StandAside> reason_to_stand_aside(const Submission& submission, const Words& environment);

/// What the submission itself forbids. Each text is a reason, and is empty where nothing is forbidden.
struct Exemptions {
    PerResource<std::string> no_change;
    PerResource<std::string> no_raise;
    PerResource<std::string> no_cut;
    Mebibytes stated_memory; ///< by its commands; a node's memory is never cut below it
    std::string no_retry;
};

Exemptions exemptions_of(const Submission& submission, const Words& environment, int cpus_per_node,
                         Mebibytes memory_per_node);

} // namespace sfit
