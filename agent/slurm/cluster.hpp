#pragma once

#include "common/os/programs.hpp"
#include "common/state/records.hpp"
#include "policy/progress/look.hpp"
#include "policy/slurm/queue.hpp"
#include <functional>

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
    virtual std::map<std::string, JobDetails> details() = 0;
    /// Every attempt, each job's in order. Only Slurm 25.05 and later know a SLUID.
    virtual std::vector<JobRecord> attempts_of(const Words& job_ids, bool with_sluid) = 0;
    virtual std::vector<JobRecord> attempts_between(Instant from, Instant until) = 0;

    // What Slurm has kept of how jobs were submitted. Each gives nothing where the site keeps nothing, or is silent.
    /// By the id of each job and task, for its latest attempt.
    virtual std::map<std::string, RecordedJob> recorded(const Words& job_ids) = 0;
    /// From the controller, or else from accounting. `id` is that of a job, or of one task.
    virtual std::optional<std::string> script_of(const std::string& id) = 0;
    virtual std::optional<Words> environment_of(const std::string& id) = 0;
    /// Whoever's it is, as far as the site shows that.
    virtual std::string owner_of(const std::string& job_id) = 0;
    /// The jobs that were cancelled since then before they started, each with its command line.
    virtual std::map<std::string, std::string> unstarted_since(Instant since) = 0;

    /// Of running jobs, by their raw ids. One is left out if Slurm does not sample all of its steps.
    virtual std::map<std::string, Sampled> usage_of(const Words& raw_ids) = 0;

    virtual Reply requeue(const Words& ids, bool hold) = 0;
    virtual Reply update(const Words& ids, const JobUpdate& update) = 0;
    /// As their owner.
    virtual Reply hold(const Words& ids) = 0;
    virtual Reply release(const Words& ids) = 0;
    /// It spares a job that has started, and stop() does not.
    virtual Reply cancel(const Words& ids) = 0;
    virtual Reply stop(const Words& ids) = 0;
    /// Kills the processes of running jobs, so that the jobs fail and are not cancelled.
    virtual Reply kill(const Words& ids) = 0;
    /// With --test-only among the overrides, it only asks whether Slurm would take the job.
    virtual Reply submit(const SavedJob& job, const Words& overrides) = 0;

    /// Here so that tests can control time with the rest of the world.
    virtual Instant now() = 0;
};

/// A cluster on which no action is taken unless `guard` returns. The agent's guard checks that it holds the lease.
class GuardedCluster : public Cluster {
public:
    GuardedCluster(Cluster& cluster, std::function<void()> guard) : cluster_(cluster), guard_(std::move(guard)) {}

    Site site() override { return cluster_.site(); }
    Queue queue() override { return cluster_.queue(); }
    std::map<std::string, JobDetails> details() override { return cluster_.details(); }
    std::vector<JobRecord> attempts_of(const Words& ids, bool sluid) override {
        return cluster_.attempts_of(ids, sluid);
    }
    std::vector<JobRecord> attempts_between(Instant from, Instant until) override {
        return cluster_.attempts_between(from, until);
    }
    std::map<std::string, RecordedJob> recorded(const Words& ids) override { return cluster_.recorded(ids); }
    std::optional<std::string> script_of(const std::string& id) override { return cluster_.script_of(id); }
    std::optional<Words> environment_of(const std::string& id) override { return cluster_.environment_of(id); }
    std::string owner_of(const std::string& id) override { return cluster_.owner_of(id); }
    std::map<std::string, std::string> unstarted_since(Instant since) override {
        return cluster_.unstarted_since(since);
    }
    std::map<std::string, Sampled> usage_of(const Words& ids) override { return cluster_.usage_of(ids); }
    Reply requeue(const Words& ids, bool hold) override { return guarded().requeue(ids, hold); }
    Reply update(const Words& ids, const JobUpdate& update) override { return guarded().update(ids, update); }
    Reply hold(const Words& ids) override { return guarded().hold(ids); }
    Reply release(const Words& ids) override { return guarded().release(ids); }
    Reply cancel(const Words& ids) override { return guarded().cancel(ids); }
    Reply stop(const Words& ids) override { return guarded().stop(ids); }
    Reply kill(const Words& ids) override { return guarded().kill(ids); }
    Reply submit(const SavedJob& job, const Words& overrides) override { return guarded().submit(job, overrides); }
    Instant now() override { return cluster_.now(); }

private:
    Cluster& guarded() {
        guard_();
        return cluster_;
    }

    Cluster& cluster_;
    std::function<void()> guard_;
};

} // namespace sfit
