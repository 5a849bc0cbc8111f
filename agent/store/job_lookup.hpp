#pragma once

#include "agent/store/store.hpp"
#include "agent/store/watch.hpp"

namespace sfit {

/// A job, or one task of an array, as a user names it: by its first id or by any retry's.
struct NamedJob {
    Watch watch;
    std::optional<int> number;

    bool includes(int task_number) const { return !number || *number == task_number; }
};

/// An Error if the text is no job id, or sfit has no record of the job.
NamedJob find_named_job(Store& store, const std::string& text);

} // namespace sfit
