#pragma once

#include "wrapper/stand_aside.hpp"
#include "wrapper/submission.hpp"

namespace sfit {

/// Why the whole submission is to be left alone, if it is.
std::optional<StandAside> reason_to_stand_aside(const Submission& submission, const Words& environment);

/// What the submission itself forbids. Each text is a reason, and is empty where nothing is forbidden.
struct Restraints {
    PerResource<std::string> no_change;
    PerResource<std::string> no_raise;
    PerResource<std::string> no_cut;
    Mebibytes heap; ///< written in the script; a node's memory is never cut below it
    std::string no_retry;
};

Restraints restraints_of(const Submission& submission, const Words& environment);

} // namespace sfit
