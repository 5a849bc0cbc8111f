#pragma once

#include "agent/slurm/cluster.hpp"

#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <set>

namespace sfit::test {

/// Thrown through the agent, which nothing in it catches, as if its process had been killed.
struct Killed {};

/// Why something that looks like a broken promise is not sfit's fault. Each is a fact about the one job that it
/// excuses, and schedules_test.cpp caps how often each is needed.
enum class Excuse {
    too_soon,          ///< the retry started before a whole poll could see what should have stopped or moved it
    cancel_refused,    ///< sfit asked Slurm to cancel the job
    exclusion_refused, ///< sfit asked Slurm to keep the job off its bad node
    cancel_unseen,     ///< its owner cancelled its array in a way that leaves no trace
    array_cancelled,   ///< its owner cancelled other tasks of the job, which sfit takes for the whole
    later_writer,      ///< its log got another writer after sfit had last asked who writes there
    folder_gone,       ///< and its log with it
    owners_run,        ///< its owner has requeued it, or asked for the retry
    parent_requeued,   ///< by its owner, so the repair of its dependency is theirs too
    repair_refused,    ///< Slurm kept refusing what would have let it start, and sfit said so
    never_submitted,   ///< every submission of its retry, or of its parent's, came to nothing
    queue_full,        ///< its retry waits for room in the queue
    state_lost,        ///< the controller lost it, so nothing says how it ended
    untraced,          ///< sfit has lost track of it otherwise, and said so
};

/// Slurm as it was measured to behave, traps included, with faults on demand. contract_test.cpp holds it to that.
class FakeCluster final : public Cluster {
public:
    /// A script, however many Slurm jobs come to run it.
    struct Work {
        Mebibytes need;
        int starts = 0;
        int retries = 0; ///< the starts that were sfit's doing
        int kills = 0;
        int completions = 0;
        int running = 0;
        bool cancelled_by_user = false;
        bool cancelled_unseen = false; ///< with its array, in a way that leaves no trace
        bool was_lost = false;         ///< with the controller's state
        std::vector<size_t> parents;
        bool fails_by_itself = false; ///< with the status of a kill
        bool opted_in = true;
        std::string directory;
        std::string log = "/dev/null"; ///< a pattern
        bool appends = false;
        std::string objection;                ///< what its owner has done that rules out any retry
        int objected_at = 0;                  ///< by FakeCluster::tick()
        int requeued_at = 0;                  ///< by its owner, likewise
        int segments = 0;                     ///< that it must run before its last
        bool ends_segments_with_zero = false; ///< at its warning
        int asks_for_runs = 0;                ///< by exiting with 75
        int completions_redone = 0;           ///< those before its owner requeued it all the same
        int asked_by_owner = 0;               ///< retries
        int met_sick_node = 0;                ///< last, by tick()
        std::string program;                  ///< that its script runs; by default, its own name
        std::string sample = "liver";         ///< in a variable that the program reads
        int throttle = 0;                     ///< of its array
        int gpus = 0;                         ///< t4, unless it has outgrown those
        bool needs_large_gpu = false;
        bool met_small_gpu = false;
        int hangs = 0;    ///< the attempts in which it does nothing
        Seconds stall{0}; ///< as its script states it. It works in silence for longer than that.
        /// As it was submitted, or as its owner has since asked for it to run.
        std::shared_ptr<const SavedJob> saved;
    };

    explicit FakeCluster(unsigned seed) : random(seed) {}

    std::mt19937 random;
    Work usual_work; ///< what each new one starts as
    std::string dependency_type = "afterok";
    double fault_rate = 0;
    std::vector<Work> works;
    Words violations;
    std::set<Excuse> excuses; ///< those without which there would have been another violation
    int queries = 0;
    double node_mebibytes = 1e6;
    Seconds queue_wait{0};
    Seconds requeue_delay{120};
    Seconds epilog{0};            ///< for which a job that has run shows as COMPLETING
    bool refuses_updates = false; ///< of limits, as a submit filter may
    bool refuses_requeues = false;
    bool refuses_cancels = false;
    bool drops_submissions = false; ///< as a site's wrapper that exits with 0 and submits nothing
    size_t most_queued = 0;         ///< MaxSubmitJobs, unless zero
    bool polls_memory = false;      ///< so that only a job's log tells a kill for memory
    bool keeps_scripts = false;     ///< and environments, in accounting
    std::string sick_node;          ///< n1, n2 or n3, where every job fails at once
    bool sick_node_is_silent = false;
    Seconds skew{0}; ///< of the login node's clock
    double slow_rate = 0;
    size_t requests_per_second = 0; ///< as under rl_enable, where each job that is named is one; zero for no limit
    int actions = 0;
    int last_whole_poll = 0; ///< when the latest poll that met no fault began, by tick()
    int faults = 0;
    bool stalled = false; ///< every call times out, and actions are carried out once this is over

    std::function<void()> before_action = [] {};

    bool happens(double rate) { return std::uniform_real_distribution()(random) < rate; }
    Work& work_of(const std::string& name, size_t task) { return works[works_by_name_.at(name).at(task)]; }
    /// Notes a violation, or else the first of the excuses that holds. True if one did.
    bool broken_unless(std::string violation, std::initializer_list<std::pair<Excuse, bool>> allowed);
    /// Counts a start, here or elsewhere, and notes any promise that it breaks.
    void start(Work& work, const std::string& id);

    /// The job name of a script. Scripts that differ only after a # are namesakes.
    static std::string name_of_script(const std::string& script) { return script.substr(0, script.find('#')); }
    /// What the jobs of this script will need: one amount, or one for each task of an array.
    void add_work(const std::string& name, const std::vector<Mebibytes>& needs,
                  const std::vector<size_t>& parents = {});
    /// A job, or an array if it has several needs. Returns its id.
    std::string add_job(const std::string& name, const std::vector<Mebibytes>& needs, Mebibytes memory,
                        const std::string& after_ok = "");
    /// The order of events within one second.
    int tick() { return ++ticks_; }
    /// Whether an action that timed out is still to be carried out.
    bool is_behind() const { return !delayed_.empty(); }

    // What the owner can do. The last four take a job or one task, and say whether Slurm took it.
    void cancel_as_user(const std::string& job_id);
    void object(Work& work, const std::string& objection);
    void release_as_user();
    bool hold_as_user(const std::string& id);
    bool requeue_as_user(const std::string& id);
    bool raise_as_user(const std::string& id);
    bool add_gpu_as_user(const std::string& id);

    /// The jobs in the queue, without a query.
    Words ids() const;
    struct HeldJob {
        std::string id;
        std::string script;
    };
    std::vector<HeldJob> held_jobs() const;
    /// As when the controller loses its state: it forgets its jobs, and gives their ids out again.
    void lose_state();
    void advance(Seconds time);
    bool is_idle() const;

    Site site() override;
    Queue queue() override;
    std::map<std::string, JobDetails> details() override;
    std::vector<JobRecord> attempts_of(const Words& job_ids, bool with_sluid) override;
    std::vector<JobRecord> attempts_between(Instant /*from*/, Instant /*until*/) override { return {}; }
    std::map<std::string, RecordedJob> recorded(const Words& job_ids) override;
    std::optional<std::string> script_of(const std::string& id) override;
    std::optional<Words> environment_of(const std::string& id) override;
    std::string owner_of(const std::string& /*job_id*/) override { return {}; }
    std::map<std::string, std::string> unstarted_since(Instant /*since*/) override { return {}; }
    Reply requeue(const Words& ids, bool hold) override;
    Reply update(const Words& ids, const JobUpdate& update) override;
    Reply hold(const Words& ids) override;
    Reply release(const Words& ids) override;
    Reply cancel(const Words& ids) override;
    Reply stop(const Words& ids) override;
    Reply kill(const Words& ids) override;
    std::map<std::string, Sampled> usage_of(const Words& raw_ids) override;
    Reply submit(const SavedJob& saved, const Words& added) override;
    Instant now() override { return now_ + skew; }

private:
    struct FakeJob : QueuedJob {
        size_t work = 0;
        Instant eligible;
        int made_at = 0; ///< this attempt, by tick()
        /// When sfit last asked where jobs write, before it requeued this one. It cannot know of a later writer.
        int logs_known_at = std::numeric_limits<int>::max();
        bool by_sfit = false;
        bool held_by_sfit = false; ///< at some time in this attempt
        bool cancel_asked = false;
        bool exclusion_refused = false; ///< in this attempt
        bool held_by_owner = false;
        bool raised_by_owner = false;
        bool has_record = false; ///< of its own, as an array's task gets with its first update
        bool appends = false;
        std::string excluded;
        std::uint64_t log_inode = 0;
        std::string log; ///< a pattern
        std::shared_ptr<const SavedJob> saved;
        int throttle = 0;
        int gpus = 0;
        std::string gpu_type;
    };

    void before_query();
    Reply act(const std::function<Reply()>& action);
    Reply act_on(const Words& ids, const std::function<bool(FakeJob&)>& change);
    std::string create(const std::string& script, Mebibytes memory, const std::function<void(FakeJob&)>& finish);
    void step(FakeJob& job);
    void finish(FakeJob& job);
    void begin(FakeJob& job);
    void place(FakeJob& job);
    void restart(FakeJob& job);
    static std::string script_run_by(const Work& work);
    void check_same_job(const FakeJob& job);
    void check_retry(const FakeJob& job);
    void check_action(const Words& ids, std::string_view action);
    std::string log_of(const FakeJob& job) const;
    void write_log(FakeJob& job, const std::string& text, bool opening);
    void maybe_slow();
    void end(FakeJob& job, JobState state, int status = 137);
    bool dependency_met(FakeJob& job);
    int running_beside(const FakeJob& job) const;
    bool is_completing(const FakeJob& job) const {
        return job.has_ended() && job.started < job.ended && now_ < job.ended + epilog;
    }

    Instant now_{std::chrono::days(20000)};
    static constexpr int first_id = 100;
    int next_id_ = first_id;
    int next_raw_id_ = 9000;
    int ticks_ = 0;
    size_t requests_ = 0;
    int logs_asked_at_ = 0;
    std::map<std::string, std::vector<size_t>> works_by_name_;
    std::map<std::string, FakeJob> jobs_;
    std::map<std::string, bool> array_failed_;
    std::map<std::string, FakeJob> recorded_;                   ///< the last that had each id, once it has ended
    std::map<std::string, std::map<Instant, JobShape>> shapes_; ///< likewise of all, by their submit times
    std::vector<JobRecord> accounting_;
    Instant accounting_back_;
    std::deque<std::function<Reply()>> delayed_;
};

} // namespace sfit::test
