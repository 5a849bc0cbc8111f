#pragma once

#include "agent/round.hpp"

namespace sfit {

struct Failure {
    TaskRef ref;
    const QueuedJob* queued; ///< null once the controller has forgotten the job
    Run run;
    Diagnosis diagnosis;
};

/// Records for each failure either a retry to be made, or why there is none.
void decide_failures(Round& round, const std::vector<Failure>& failures);

} // namespace sfit
