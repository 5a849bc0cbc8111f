#pragma once

#include "policy/history/history.hpp"

namespace sfit {

/// Sets the `scale` of the job's family. Need is taken to be a fixed part and a part in proportion to the input,
/// which runs on inputs of different sizes tell apart. Without such runs it may be all of either: a larger input is
/// taken to need more in proportion, and a smaller one lowers only the lower bound.
void scale_by_inputs(const Job& job, std::vector<SimilarJob>& similar_jobs);

} // namespace sfit
