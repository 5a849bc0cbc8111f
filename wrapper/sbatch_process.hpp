#pragma once

#include "common/state/spool.hpp"
#include "wrapper/real_sbatch.hpp"

#include <csignal>
#include <functional>

namespace sfit {

struct SbatchResult {
    int wait_status = 0;
    bool interrupted = false; ///< a signal came while it ran
    std::optional<std::string> job_id;
    std::string errors;      ///< all of its standard error, if that was captured
    std::string held_errors; ///< the part not yet shown
    std::string held_output; ///< likewise, of its standard output

    bool succeeded() const;
};

/// Runs sbatch so that neither it nor the caller can tell that something stands between them.
class SbatchRunner {
public:
    /// Notes the caller's signal settings, which sbatch inherits whatever the wrapper does with its own.
    SbatchRunner();

    /// Replaces this process.
    [[noreturn]] void become(const RealSbatch& sbatch, const Words& arguments);

    /// Passes output through and signals on. With `hold_errors`, what comes before a job's id is kept back
    /// for a moment, so that a refusal can be hidden. `on_id` is called as soon as the job's id is printed.
    /// Nothing is returned if sbatch could not be started.
    std::optional<SbatchResult> run(const RealSbatch& sbatch, const Words& arguments, bool hold_errors,
                                    const std::function<void(const std::string&)>& on_id);

    /// Shows what was held back, and ends as sbatch did.
    [[noreturn]] void finish(const SbatchResult& result);

private:
    void restore_signals();

    sigset_t original_mask_{};
    struct sigaction original_child_action_ {};
};

/// Whether the controller answers, and holds no job that this submission could have made. A site's wrapper may
/// fail in its own words before sbatch or after it, and only the queue tells which.
bool is_absent_from_queue(const SubmissionRecord& record, const StatePaths& paths);

} // namespace sfit
