#pragma once

#include "common/accounting/skipped_rows.hpp"
#include "policy/slurm/accounting.hpp"

#include <functional>
#include <istream>

namespace sfit {

/// Reads what `sacct --json` of Slurm 21.08 to 26.05 prints, or several such dumps one after another. It holds one job
/// at a time. A job that cannot be read is counted by its place in the dump. An Error if the text is not such JSON.
SkippedRows read_sacct_json(std::istream& input, const std::function<void(JobRecord&&)>& sink);

} // namespace sfit
