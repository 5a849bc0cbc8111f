#pragma once

#include "agent/slurm/cluster.hpp"

#include <deque>
#include <functional>
#include <random>

namespace sfit::test {

/// Thrown through the agent, which nothing in it catches, as if its process had been killed.
struct Killed {};

/// Slurm as it was measured to behave, traps included, with faults on demand. contract_test.cpp holds it to that.
class FakeCluster final : public Cluster {
public:
    /// A script, however many Slurm jobs come to run it.
    struct Work {
        Mebibytes need;
        int starts = 0;
        int kills = 0;
        int completions = 0;
        int running = 0;
        bool cancelled_by_user = false;
        std::vector<size_t> parents;
    };

    explicit FakeCluster(unsigned seed) : random(seed) {}

    std::mt19937 random;
    double fault_rate = 0;
    std::vector<Work> works;
    Words violations;
    int queries = 0;
    double node_mebibytes = 1e6;
    Seconds queue_wait{0};
    Seconds requeue_delay{120};
    Seconds epilog{0};            ///< for which a job that has run shows as COMPLETING
    bool refuses_updates = false; ///< of limits, as a submit filter may
    bool stalled = false;         ///< every call times out, and actions are carried out once this is over

    bool happens(double rate) { return std::uniform_real_distribution()(random) < rate; }
    Work& work_of(const std::string& name, size_t task) { return works[works_by_name_.at(name).at(task)]; }
    /// Counts a start, here or elsewhere, and notes any promise that it breaks.
    void start(Work& work, const std::string& id);

    /// What the jobs of this name will need: one amount, or one for each task of an array.
    void add_work(const std::string& name, const std::vector<Mebibytes>& needs,
                  const std::vector<size_t>& parents = {});
    /// A job, or an array if it has several needs. Returns its id.
    std::string add_job(const std::string& name, const std::vector<Mebibytes>& needs, Mebibytes memory,
                        const std::string& after_ok = "");
    void cancel_as_user(const std::string& job_id);
    /// As when the controller loses its state: it forgets its jobs, and gives their ids out again.
    void lose_state();
    void advance(Seconds time);
    bool is_idle() const;

    Site site() override;
    Queue queue() override;
    std::vector<JobRecord> attempts_of(const Words& job_ids, bool with_sluid) override;
    std::vector<JobRecord> attempts_between(Instant /*from*/, Instant /*until*/) override { return {}; }
    Reply requeue(const Words& ids, bool hold) override;
    Reply update(const Words& ids, const JobUpdate& update) override;
    Reply release(const Words& ids) override;
    Reply cancel(const Words& ids) override;
    Reply submit(const SavedJob& job, const Words& overrides) override;
    Instant now() override { return now_; }

private:
    struct FakeJob : QueuedJob {
        size_t work = 0;
        Instant eligible;
    };

    void before_query();
    Reply act(const std::function<Reply()>& action);
    Reply act_on(const Words& ids, const std::function<bool(FakeJob&)>& change);
    std::string create(const std::string& name, Mebibytes memory, const std::function<void(FakeJob&)>& finish);
    void step(FakeJob& job);
    void end(FakeJob& job, JobState state);
    bool dependency_met(FakeJob& job);
    bool is_completing(const FakeJob& job) const {
        return job.has_ended() && job.started < job.ended && now_ < job.ended + epilog;
    }

    Instant now_{std::chrono::days(20000)};
    static constexpr int first_id = 100;
    int next_id_ = first_id;
    std::map<std::string, std::vector<size_t>> works_by_name_;
    std::map<std::string, FakeJob> jobs_;
    std::map<std::string, bool> array_failed_;
    std::vector<JobRecord> accounting_;
    Instant accounting_back_;
    std::deque<std::function<Reply()>> delayed_;
};

} // namespace sfit::test
