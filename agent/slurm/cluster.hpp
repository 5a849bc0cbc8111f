#pragma once

#include "common/os/slurm_command.hpp"
#include "common/state/records.hpp"
#include "policy/slurm/accounting.hpp"

#include <map>

namespace sfit {

/// The job, and not only one of its attempts. COMPLETING has not: a requeue then would wait out Slurm's two minutes.
inline bool job_has_ended(std::string_view state) {
    return is_final(state) && state != "REQUEUED" && state != "RESIZING";
}

/// One of the user's jobs, or array tasks, that the controller still holds.
struct QueuedJob {
    std::string id;
    std::string raw_id;
    std::string state;
    std::string reason;
    std::string dependency;
    std::string partition;
    std::string qos;
    std::string host;
    std::string name;
    std::string directory;
    std::string comment;
    int restarts = 0;
    int wait_status = 0;
    bool requeueable = true;
    Instant submitted;
    Instant started;
    Instant ended;
    Seconds time_limit{0};
    Mebibytes memory; ///< per node or per CPU, as it was asked for
    Mebibytes total_memory;
    int cpus = 1;
    int nodes = 1;
    std::string account;

    bool pending() const { return state == "PENDING"; }
    bool held_by_user() const {
        return reason == "JobHeldUser" || contains(reason, "requeued in held state") ||
               contains(reason, "requeued_in_held_state");
    }
    bool has_ended() const { return job_has_ended(state); }
};
using Queue = std::map<std::string, QueuedJob, std::less<>>;

/// New settings for pending jobs; those left empty stay as they are.
struct JobUpdate {
    std::optional<MemoryLimit> memory;
    std::optional<Seconds> time;
    std::optional<std::string> partition;
    std::optional<std::string> qos;
    std::optional<std::string> dependency;
    std::optional<Placement> cpus; ///< to take back those that Slurm added for its memory
    bool start_soon = false;

    /// As scontrol's arguments.
    Words arguments() const;
};

struct Reply {
    enum Kind { done, refused, unknown };
    Kind kind = done;
    std::string text; ///< the new job's id, or the complaint
};

/// How long a job whose submission timed out may take to appear, once the controller answers again.
inline constexpr Seconds late_arrival{30};

/// The seam to Slurm. A query that fails throws NoAnswer; an action's Reply tells a refusal from silence.
class Cluster {
public:
    virtual ~Cluster() = default;

    virtual Site site() = 0;
    virtual Queue queue() = 0;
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
