#pragma once

#include "agent/retry/poll_context.hpp"

namespace sfit {

/// A task that might move.
struct QuoteRequest {
    TaskRef ref;
    std::function<Quote(const Offer&)> price;
    std::string only;     ///< a target's name; empty for any
    bool by_hand = false; ///< its owner is waiting, so a target that does not answer declines
};

/// One for each configured target, in order.
std::vector<Quote> gather_quotes(Round& round, const QuoteRequest& request);

/// "400M and 0:10:00 for at most 0.02; starts in about 0:05:00, and runs 90% of jobs"
std::string describe_quote(const SubmissionRecord& record, const Quote& quote);

/// Reserves the price and sets the task on its way. `queued` is its job at home, if the controller has it.
void start_trip(Round& round, TaskRef ref, const Quote& quote, const QueuedJob* queued, double core_hours);

/// Throws Declined.
JobBundle bundle_of(const Round& round, TaskRef ref, const std::string& token, const Resources& limits);

} // namespace sfit
