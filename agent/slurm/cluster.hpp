#pragma once

#include "common/os/slurm_command.hpp"
#include "common/state/records.hpp"
#include "policy/slurm/queue.hpp"

namespace sfit {

struct Reply {
    enum Kind { done, refused, unknown };
    Kind kind = done;
    std::string text; ///< the new job's id, or the complaint
};

/// How long a job whose submission timed out may take to appear, once the controller answers again.
inline constexpr Seconds late_arrival{30};

/// The seam to Slurm. A call that Slurm does not answer throws NoAnswer, and may yet take effect. Only submit()
/// gives that as a Reply, since its callers must then look for the job.
class Cluster {
public:
    virtual ~Cluster() = default;

    virtual Site site() = 0;
    virtual Queue queue() = 0;
    /// Of the jobs in the queue, by id.
    virtual std::map<std::string, LogPatterns> logs() = 0;
    virtual std::map<std::string, QueuedChoice> node_choices() = 0;
    /// Every attempt, each job's in order. Only Slurm 25.05 and later know a SLUID.
    virtual std::vector<JobRecord> attempts_of(const Words& job_ids, bool with_sluid) = 0;
    virtual std::vector<JobRecord> attempts_between(Instant from, Instant until) = 0;

    virtual Reply requeue(const Words& ids, bool hold) = 0;
    virtual Reply update(const Words& ids, const JobUpdate& update) = 0;
    virtual Reply release(const Words& ids) = 0;
    virtual Reply cancel(const Words& ids) = 0;
    virtual Reply submit(const SavedJob& job, const Words& overrides) = 0;

    /// Here so that tests can control time with the rest of the world.
    virtual Instant now() = 0;
};

} // namespace sfit
