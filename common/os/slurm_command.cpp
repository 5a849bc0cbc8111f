#include "common/os/slurm_command.hpp"

#include "common/os/files.hpp"
#include "common/os/programs.hpp"
#include "common/os/system.hpp"

#include <algorithm>

namespace sfit {

CommandResult run_slurm(Words arguments, Seconds timeout) {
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
        return std::ranges::any_of(steering, [&](const char* prefix) { return entry.starts_with(prefix); });
    });
    variables.insert(variables.end(), {"SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0", "LC_ALL=C", "TZ=UTC0"});

    if (programs_on_path(arguments[0]).empty()) {
        for (const std::string& sbatch : sbatch_candidates(variable_or_empty("SFIT_SBATCH")))
            if (auto beside = path_in(folder_of(resolved_path(sbatch)), arguments[0]); is_regular_file(beside))
                arguments[0] = std::move(beside);
    }
    return run({.arguments = std::move(arguments), .environment = std::move(variables), .timeout = timeout});
}

std::optional<std::string> try_slurm(const Words& arguments) {
    try {
        CommandResult result = run_slurm(arguments, Seconds(20));
        return result.succeeded() ? std::optional(std::move(result.output)) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt; // some sites remove the commands that users are not to run
    }
}

std::string ask_slurm(const Words& arguments) {
    CommandResult result = run_slurm(arguments);
    if (!result.succeeded()) throw NoAnswer("{} failed: {}", arguments[0], result.complaint());
    return std::move(result.output);
}

} // namespace sfit
