// The files in `measured/`: one for each job or task, with a line of fixed size for each attempt.
#pragma once

#include "common/config/paths.hpp"
#include "policy/slurm/accounting.hpp"

namespace sfit {

constexpr size_t measurement_line_size = 1024;
constexpr size_t measurement_lines = 16; ///< later attempts take the lines again, in turn

std::string measurement_line(const Measurement& measurement);
/// Leaves out the lines that are empty or damaged.
std::vector<Measurement> parse_measurements(std::string_view text);

/// Of the job or task with this number of its own, oldest first. None if its file cannot be read.
std::vector<Measurement> read_measurements(const StatePaths& paths, const std::string& raw_id);

/// Gives the attempt the measurement that was taken while it ran, if there is one.
void add_measurement(JobRecord& attempt, const StatePaths& paths);

} // namespace sfit
