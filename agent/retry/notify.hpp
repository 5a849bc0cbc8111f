#pragma once

#include "agent/retry/watched_jobs.hpp"
#include "common/os/waiting.hpp"

namespace sfit {

/// Tells the configured command of rescues and surrenders, one at a time and beside the polls. A notice is struck
/// off only once it is sent, so a crash may repeat one, but loses none.
class Notifier {
public:
    /// Returns after `patience`, even if the command is still running.
    void send_notices(WatchedJobs& jobs, const Words& command, const std::string& cluster_name, Milliseconds patience);

private:
    std::pair<std::string, int> task_; ///< the token and the number of the one that `sending_` is for
    std::future<void> sending_;
};

} // namespace sfit
