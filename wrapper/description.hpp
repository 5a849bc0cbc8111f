#pragma once

#include "wrapper/submission.hpp"

namespace sfit {

/// Where the job will run.
std::string working_directory(const Submission& submission);

/// The CPUs, nodes and GPUs that the options add up to; the fewest, where they give a range.
Placement placement_of(const Submission& submission);

/// Fingerprints the script and sizes its input files, giving up on those that are slow to answer.
Identity identity_of(const Submission& submission, const Words& environment);

} // namespace sfit
