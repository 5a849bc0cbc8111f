#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// Carries out the retries as new jobs that have been decided.
///
/// The new job is submitted held, with a mark in its comment, and released only once its id is
/// on disk. So a job whose submission went unanswered never runs: it is adopted, or cancelled.
void resubmit_tasks(Round& round);

} // namespace sfit
