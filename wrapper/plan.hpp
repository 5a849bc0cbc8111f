#pragma once

#include "common/state/snapshot.hpp"
#include "common/state/spool.hpp"
#include "wrapper/exemptions.hpp"

#include <memory>

namespace sfit {

/// What the wrapper means to do with a submission. Making one changes nothing anywhere.
struct Plan {
    std::optional<StandAside> aside;
    Config config;
    std::optional<StatePaths> paths;

    Words added_options;
    std::optional<Seconds> time; ///< as it will be submitted, whoever stated it
    std::optional<MemoryLimit> memory;
    SubmissionRecord record;

    Exemptions exemptions;
    std::shared_ptr<const Snapshot> snapshot; ///< what `sizing` points into
    Sizing sizing;
    Words warnings;
};

/// Reads the settings and the state. Never throws: a failure is a plan to stand aside.
Plan make_plan(const Submission& submission, const Words& environment);

/// For a submission that could not be read.
Plan plan_to_stand_aside(StandAside aside);

} // namespace sfit
