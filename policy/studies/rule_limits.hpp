#pragma once

#include "policy/base/job.hpp"
#include "policy/slurm/site.hpp"

namespace sfit {

/// A Snakemake rule or a Nextflow process, with its past runs.
struct WorkflowRule {
    std::string name;
    bool lost_colons = false; ///< the name is from a Slurm job's, where any _ may have been a colon
    std::vector<Run> runs;    ///< attempts at one task share an `invocation`, if that is known
    Mebibytes unmeasured;     ///< what a job holds beyond the peaks of these runs
};

/// In seconds or mebibytes.
struct RuleLimit {
    double first = 0;   ///< for a first attempt; zero if there is none
    double ceiling = 0; ///< for later ones; zero if none is known
    double former = 0;  ///< the highest under which a run has completed; zero if that is not known
    std::string reason; ///< what the limit rests on, or why there is none
};

struct RuleLimits {
    std::string name;
    bool lost_colons = false;
    PerResource<RuleLimit> limits;
};

/// The limits come from use alone. size_job() weighs a change to a request, which most traces and benchmarks lack.
std::vector<RuleLimits> limits_of(const std::vector<WorkflowRule>& rules, const Site& site);

} // namespace sfit
