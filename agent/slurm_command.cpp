#include "agent/slurm_command.hpp"

#include "agent/cluster.hpp"
#include "common/files.hpp"
#include "common/programs.hpp"
#include "common/system.hpp"

#include <algorithm>

namespace sfit {

Outcome run_slurm(Words arguments) {
    constexpr std::array steering{"SACCT_",
                                  "SQUEUE_",
                                  "SINFO_",
                                  "SCANCEL_",
                                  "SCONTROL_",
                                  "SLURM_CLUSTERS=",
                                  "SLURM_TIME_FORMAT=",
                                  "SLURM_BITSTR_LEN=",
                                  "SLURM_JSON=",
                                  "SLURM_YAML=",
                                  "SLURM_DEBUG_FLAGS=",
                                  "LC_ALL=",
                                  "TZ="};
    Words variables = environment();
    std::erase_if(variables, [&](const std::string& entry) {
        return std::any_of(steering.begin(), steering.end(),
                           [&](const char* prefix) { return entry.starts_with(prefix); });
    });
    variables.insert(variables.end(), {"SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0", "LC_ALL=C", "TZ=UTC0"});

    if (programs_on_path(arguments[0]).empty()) {
        for (const std::string& sbatch : sbatch_candidates(variable_or_empty("SFIT_SBATCH")))
            if (auto beside = path_in(folder_of(resolved_path(sbatch)), arguments[0]); is_regular_file(beside))
                arguments[0] = std::move(beside);
    }
    return run({.arguments = std::move(arguments), .environment = std::move(variables), .timeout = Seconds(120)});
}

std::string ask_slurm(const Words& arguments) {
    Outcome outcome = run_slurm(arguments);
    if (!outcome.succeeded()) throw NoAnswer("{} failed: {}", arguments[0], outcome.complaint());
    return std::move(outcome.output);
}

} // namespace sfit
