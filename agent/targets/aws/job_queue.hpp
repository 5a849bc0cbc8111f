#pragma once

#include "agent/targets/aws/batch_client.hpp"

namespace sfit {

/// What about a queue changes the jobs that it takes.
struct JobQueue {
    bool fair_share = false;
    bool fargate = false;
};

/// Asks for the target's queue. Throws Rejected if no job could run there with the target's settings.
JobQueue read_job_queue(BatchClient& batch, const TargetConfig& config);

} // namespace sfit
