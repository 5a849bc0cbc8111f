// Readers of the files in which workflow managers record their tasks. Each returns nothing for a file of another kind.
// A run has its rule's name, which is empty if the file does not say, and it has no end if the file gives no date.
#pragma once

#include "agent/accounting/saved_log.hpp"

namespace sfit {

/// A run's `program` is the same for a task and for its CACHED rows in later traces, or else zero.
std::optional<std::vector<Run>> read_nextflow_trace(LineReader& lines, const std::string& path);

std::optional<std::vector<Run>> read_snakemake_benchmark(LineReader& lines, const std::string& path);

} // namespace sfit
