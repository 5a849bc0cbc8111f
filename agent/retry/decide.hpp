#pragma once

#include "agent/retry/poll_context.hpp"
#include "agent/store/run_table.hpp"

namespace sfit {

struct Failure {
    TaskRef ref;
    const QueuedJob* queued; ///< null once the controller has forgotten the job
    Run run;
    Diagnosis diagnosis;
};

/// For a failure whose diagnosis was not kept.
Diagnosis diagnosis_in_hindsight(Ending ending);

/// The failure, and the places at home where it could be retried.
RetryProblem retry_problem(const Round& round, const Failure& failure);

/// Records for each failure either a retry to be made, or why there is none.
void decide_failures(Round& round, const std::vector<Failure>& failures);

} // namespace sfit
