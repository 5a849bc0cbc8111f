#pragma once

#include "policy/studies/rule_limits.hpp"

namespace sfit {

/// The managers whose configuration sfit can write.
enum class Workflows { nextflow, snakemake };
/// As managers.toml has it.
constexpr std::string_view name_of(Workflows manager) {
    return manager == Workflows::nextflow ? "Nextflow" : "Snakemake";
}

/// A file for Nextflow's -c, or for a Snakefile to include. The `notes` become comments. Names and notes may hold any
/// bytes, and stay text.
std::string manager_config(Workflows manager, const std::vector<RuleLimits>& rules, const Words& notes);

} // namespace sfit
