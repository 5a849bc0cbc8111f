// Seeded schedules of faults and of the owner's actions. SFIT_SCHEDULES=FIRST-LAST chooses the seeds.
#include "policy/slurm/task_set.hpp"
#include "tests/unit/world.hpp"

namespace sfit::test {
namespace {

class Schedule {
public:
    explicit Schedule(unsigned seed) : world_(seed), calm_(seed % 4 == 0) {
        // A simulated kill is an exception, so SQLite's locks and its journal file would only cost time.
        world_.store->database().execute_script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY;");
    }

    /// The promises that it broke.
    Words run() {
        choose_site();
        submit_jobs();
        cluster_.fault_rate = 0.02 * draw(7);
        cluster_.slow_rate = 0.05 * draw(3);
        for (int step = 0; step < 25; ++step) {
            world_.poll();
            cluster_.stalled = draw(25) == 0;
            // Now and then the agent stays dead until the controller has forgotten the jobs.
            const Seconds pause(draw(12) == 0 ? 400 : 5 * (1 + draw(4)));
            const Seconds first_part(5 * draw(static_cast<unsigned>(pause.count() / 5)));
            cluster_.advance(first_part);
            const bool owner_may_act = !calm_ && !cluster_.stalled && !cluster_.is_behind();
            if (owner_may_act && draw(5) == 0) act_as_owner();
            if (owner_may_act && draw(10) == 0)
                take_up(std::array{"prepare", "map", "lone", "plain"}.at(draw(4)), draw(4) > 0);
            cluster_.advance(pause - first_part);
        }
        cluster_.fault_rate = 0;
        cluster_.stalled = false;
        cluster_.release_as_user();
        if (!comes_to_rest()) cancel_stuck_children();
        if (!comes_to_rest() || world_.poll()) cluster_.violations.emplace_back("the agent never finished");
        cluster_.advance(Minutes(4));
        check_outcome();
        return cluster_.violations;
    }

    /// What was chosen and done, among the agent's own lines.
    const std::string& story() const { return world_.log; }

private:
    unsigned draw(unsigned count) { return static_cast<unsigned>(cluster_.random() % count); }
    void note(const std::string& what) {
        world_.log +=
            fmt::format("* at {} s: {}\n", (cluster_.now() - cluster_.skew).time_since_epoch().count() % 86400, what);
    }
    bool choose(unsigned one_in, const std::string& what) {
        const bool chosen = draw(one_in) == 0;
        if (chosen) note(what);
        return chosen;
    }

    void choose_site() {
        if (choose(4, "a requeued job may start at once")) cluster_.requeue_delay = Seconds(0);
        if (choose(3, "there is an epilog")) cluster_.epilog = Seconds(15);
        if (choose(3, "jobs wait in the queue")) cluster_.queue_wait = Seconds(40);
        if (choose(3, "the login node's clock is wrong")) cluster_.skew = Seconds(draw(2) == 0 ? 180 : -180);
        cluster_.polls_memory = choose(2, "memory is polled");
        cluster_.refuses_updates = choose(10, "new limits are refused");
        cluster_.refuses_requeues = choose(10, "requeues are refused");
        if (choose(4, "n1 is sick")) cluster_.sick_node = "n1";
        if (calm_) return;
        cluster_.refuses_cancels = choose(20, "cancellations are refused");
        cluster_.drops_submissions = choose(20, "submissions come to nothing");
        if (choose(10, "the queue holds 7 jobs")) cluster_.most_queued = 7;
    }

    std::string submit(const std::string& script, size_t tasks, const std::string& parent = "") {
        FakeCluster::Work& usual = cluster_.usual_work;
        const bool shares = !calm_ && draw(3) == 0;
        usual.directory = path_in(world_.folder.path, shares ? "common" : FakeCluster::name_of_script(script));
        usual.log = shares ? "run.log" : tasks > 1 ? "%A_%a.log" : draw(2) == 0 ? "%j.log" : "%j.%x";
        usual.appends = draw(4) == 0;
        usual.fails_by_itself = !calm_ && draw(8) == 0;
        usual.segments = choose(6, script + " resumes") ? 2 : 0;
        usual.ends_segments_with_zero =
            usual.segments > 0 && !usual.fails_by_itself && choose(2, "its segments end with status 0");
        usual.asks_for_runs = choose(10, script + " asks for a second run") ? 1 : 0;
        make_folder(usual.directory);
        std::vector<Mebibytes> needs;
        while (needs.size() < tasks) needs.push_back({std::array{50.0, 150.0, 150.0, 900.0}.at(draw(4))});
        std::string id = world_.submit(script, needs, parent);
        note(fmt::format("{} is submitted as {}, and {} {}", script, id, usual.appends ? "appends to" : "writes",
                         usual.log));
        sizes_[script] = tasks;
        return id;
    }

    void submit_jobs() {
        const std::string array = submit("map", 3, submit("prepare", 1));
        const bool corresponds = choose(3, "the next array follows task by task");
        if (corresponds) cluster_.dependency_type = "aftercorr";
        submit("merge", corresponds ? 3 : 1, array);
        cluster_.dependency_type = "afterok";
        submit("lone", 1);
        if (calm_ || !choose(2, "an array is submitted without sfit")) return;
        cluster_.usual_work = {.opted_in = false, .directory = world_.folder.path, .log = "%A_%a.log"};
        plain_ = world_.enqueue("plain", {{50}, {150}});
        sizes_["plain"] = 2;
        cluster_.usual_work.opted_in = true;
    }

    void take_up(const std::string& script, bool retries) {
        const auto known = [&] {
            return std::ranges::find(world_.submitted, script, [](const auto& entry) { return entry.first; });
        };
        drain_spool(*world_.store);
        if (known() == world_.submitted.end() && (!plain_ || script != "plain")) return;
        const SubmissionRecord record =
            known() != world_.submitted.end() ? load_watch(*world_.store, known()->second).record : *plain_;
        note(fmt::format("sfit {} {}", retries ? "retry" : "watch", script));
        const auto work_of = [&](int number) {
            return &cluster_.work_of(script, static_cast<size_t>(std::max(number, 0)));
        };
        auto [wanted, under_way] = world_.take_up(script, record, retries);
        for (const int number : wanted) {
            ++work_of(number)->asked_by_owner;
            work_of(number)->cancelled_by_user = false;
        }
        wanted.insert(wanted.end(), under_way.begin(), under_way.end());
        for (const int number : wanted)
            if (work_of(number)->objection == "its array was cancelled") work_of(number)->objection.clear();
        if (known() != world_.submitted.end()) for_each_task(script, [](auto& work) { work.opted_in = true; });
    }

    void for_each_task(const std::string& script, const std::function<void(FakeCluster::Work&)>& visit) {
        for (size_t task = 0; task < sizes_.at(script); ++task) visit(cluster_.work_of(script, task));
    }

    void submit_again(const std::string& script) {
        if (sizes_.contains(script + "#edited")) return;
        // An edit from before any task failed makes the script a template, whose versions are different jobs.
        bool has_failed = false;
        for_each_task(script, [&](auto& work) { has_failed = has_failed || work.kills > 0; });
        if (!has_failed) return;
        cluster_.advance(Seconds(5));
        for_each_task(script, [&](auto& work) {
            if (work.kills > 0 && work.requeued_at == 0) cluster_.object(work, "it was submitted again");
        });
        submit(script + "#edited", sizes_.at(script));
    }

    void remove_folder(const std::string& script) {
        const std::string folder = cluster_.work_of(script, 0).directory;
        if (folder.ends_with("common") || sizes_.contains(script + "#edited")) return;
        note("the folder of " + script + " is removed");
        std::filesystem::remove_all(folder);
        for_each_task(script, [&](auto& work) { cluster_.object(work, "its folder is gone"); });
        sizes_[script + "#edited"] = 0;
    }

    void reuse_ids() {
        note("the controller loses its state");
        cluster_.lose_state();
        cluster_.advance(Seconds(5));
        cluster_.usual_work = {.opted_in = false, .directory = "/"};
        for (const size_t tasks : {1U, 3U, 1U, 1U}) {
            const std::string script = fmt::format("stranger{}", cluster_.tick());
            cluster_.add_job(script, std::vector(tasks, Mebibytes{500}), {100});
        }
        cluster_.usual_work.opted_in = true;
    }

    void act_as_owner() {
        const Words ids = cluster_.ids();
        if (ids.empty()) return;
        const std::string& id = ids[draw(static_cast<unsigned>(ids.size()))];
        const std::string script = std::array{"prepare", "map", "lone"}.at(draw(3));
        const unsigned action = draw(16);
        if (action < 3) {
            // Most of what can go wrong with a cancellation takes an array.
            const auto task = std::ranges::find_if(ids, [](const std::string& each) { return contains(each, "_"); });
            const std::string job(array_id(action > 0 && task != ids.end() ? *task : id));
            note(job + " is cancelled");
            cluster_.cancel_as_user(job);
        } else if (action < 6) {
            if (cluster_.hold_as_user(id)) note(id + " is held");
        } else if (action < 9) {
            if (cluster_.requeue_as_user(id)) note(id + " is requeued by hand");
        } else if (action < 11) {
            if (cluster_.raise_as_user(id)) note(id + " is raised by hand");
        } else if (action < 14) {
            submit_again(script);
        } else {
            action == 14 ? remove_folder(script) : reuse_ids();
        }
    }

    /// False if the agent still has work after nothing has happened for longer than it waits for anything.
    bool comes_to_rest() {
        Instant last_news = cluster_.now();
        for (int polls = 0; polls < 1000; ++polls) {
            const auto before = std::pair(story().size(), cluster_.actions + cluster_.faults);
            if (!world_.poll()) return true;
            if (before != std::pair(story().size(), cluster_.actions + cluster_.faults) || !cluster_.is_idle())
                last_news = cluster_.now();
            if (cluster_.now() - last_news > Minutes(21)) break;
            cluster_.advance(std::max(Seconds(15), 2 * (cluster_.now() - last_news)));
        }
        return false;
    }

    /// Slurm keeps a job whose dependency can never be met, and so the agent watches it.
    void cancel_stuck_children() {
        std::map<std::string, bool> rescued;
        for (const auto& [script, token] : world_.submitted) {
            const Watch watch = load_watch(*world_.store, token);
            rescued[script] = std::ranges::all_of(watch.tasks, &Task::is<Completed>);
            const std::string parent = script == "map" ? "prepare" : script == "merge" ? "map" : "";
            if (std::ranges::all_of(watch.tasks, &Task::is_done)) continue;
            if ((parent.empty() || rescued[parent]) && !contains(story(), "by hand") &&
                !contains(story(), "keeps refusing"))
                cluster_.violations.push_back(script + " waits for nothing");
            note(script + " is cancelled, since it can never start");
            cluster_.cancel_as_user(watch.record.job_id);
        }
    }

    void check_task(const Task& task, const FakeCluster::Work& work, const std::string& id) {
        const std::string outcome = task.ended() != nullptr ? task.ended()->summary : "";
        const auto broken = [&](std::string_view what) {
            cluster_.violations.push_back(fmt::format("{} {} ({})", id, what, outcome));
        };
        if (task.is<Completed>() && work.completions == 0) broken("is called completed, and is not");
        const auto reasons = {"not retried: ", "withdrawn: ", "was cancelled", "accounting does not say",
                              "before it was watched"};
        const bool has_reason = std::ranges::any_of(reasons, [&](const char* text) { return contains(outcome, text); });
        if (work.kills > 0 && work.completions == 0 && !has_reason)
            broken("failed, and has neither a retry nor a reason");
        if (calm_ && work.completions != 1 && !contains(story(), "submissions made no job")) broken("was not rescued");
    }

    void check_outcome() {
        const Words held = cluster_.held_jobs();
        if (!held.empty() && !contains(story(), "keeps refusing to cancel"))
            cluster_.violations.push_back(join(held, ",") + " is left held");
        for (const auto& [script, token] : world_.submitted) {
            const Watch watch = load_watch(*world_.store, token);
            for (size_t task = 0; task < watch.tasks.size(); ++task)
                check_task(watch.tasks[task], cluster_.work_of(script, task), watch.id_of(watch.tasks[task]));
        }
    }

    World world_;
    FakeCluster& cluster_ = world_.cluster;
    bool calm_; ///< the owner does nothing, so every job must finish
    std::map<std::string, size_t> sizes_;
    std::optional<SubmissionRecord> plain_; ///< of a job that sfit has not been told of
};

} // namespace

TEST_CASE("under schedules of faults and of the owner's actions every promise holds", "[schedules]") {
    // The single ones reach races that few schedules do.
    const auto seeds =
        parse_task_set(variable("SFIT_SCHEDULES").value_or("0-1999,25299,41343,60114,73291,79521,91202"));
    REQUIRE(seeds);
    std::map<std::string, size_t> seen;
    int failures = 0;
    for (const int seed : *seeds) {
        Schedule schedule(static_cast<unsigned>(seed));
        const Words broken = schedule.run();
        if (!broken.empty()) {
            FAIL_CHECK(schedule.story() << "broken: " << join(broken, "; ") << "\nto run it again: SFIT_SCHEDULES="
                                        << seed << " build/bin/unit-tests '[schedules]'");
            REQUIRE(++failures < 10);
        }
        for (const char* event :
             {"submitted again as", "requeued\n", "is withdrawn", "is kept as", "array was cancelled",
              "you asked for a retry", "it resumes with", "away from n1", "retry_on lists", "+525600"})
            seen[event] += contains(schedule.story(), event) ? 1U : 0U;
    }
    // The schedules would prove little if they came to avoid these.
    for (const auto& event : seen) {
        INFO(event.first);
        CHECK(event.second >= seeds->size() / 500);
    }
}

} // namespace sfit::test
