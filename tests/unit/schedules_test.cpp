// Seeded schedules of faults and of the owner's actions. SFIT_SCHEDULES=FIRST-LAST chooses the seeds.
#include "agent/watch/refusals.hpp"
#include "policy/slurm/task_set.hpp"
#include "tests/unit/world.hpp"

#include <cmath>

namespace sfit::test {
namespace {

class Schedule {
public:
    explicit Schedule(unsigned seed) : world_(seed), calm_(seed % 4 == 0), stalls_(seed % 7 == 5) {
        // A simulated kill is an exception, so SQLite's locks and its journal file would only cost time.
        world_.store->database().execute_script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY;");
    }

    /// The promises that it broke.
    Words run() {
        choose_site();
        submit_jobs();
        cluster_.fault_rate = 0.02 * draw(7);
        cluster_.slow_rate = 0.05 * draw(3);
        const int dies_at = choose(5, "the agent dies") ? static_cast<int>(draw(12)) : 25;
        for (int step = 0; step < 25; ++step) {
            if (step < dies_at) world_.poll();
            cluster_.stalled = draw(25) == 0;
            // Now and then the agent stays dead until the controller has forgotten the jobs.
            const Seconds pause(draw(12) == 0 ? 400 : 5 * (1 + draw(4)));
            const Seconds first_part(5 * draw(static_cast<unsigned>(pause.count() / 5)));
            cluster_.advance(first_part);
            const bool owner_may_act = !calm_ && !cluster_.stalled && !cluster_.is_behind();
            if (owner_may_act && draw(5) == 0) act_as_owner();
            if (owner_may_act && draw(step < dies_at ? 10 : 4) == 0)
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
    const std::set<Excuse>& excuses() const { return cluster_.excuses; }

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
        cluster_.keeps_scripts = choose(4, "accounting keeps scripts and environments");
        if (choose(4, "n1 is sick")) cluster_.sick_node = "n1";
        if (calm_) return;
        cluster_.refuses_cancels = choose(20, "cancellations are refused");
        cluster_.drops_submissions = choose(20, "submissions come to nothing");
        if (choose(10, "the queue holds 7 jobs")) cluster_.most_queued = 7;
    }

    void choose_work(const std::string& script, size_t tasks) {
        FakeCluster::Work& usual = cluster_.usual_work;
        const bool shares = !calm_ && draw(3) == 0;
        usual = {.directory = path_in(world_.folder.path, shares ? "common" : script)};
        usual.log = shares ? "run.log" : tasks > 1 ? "%A_%a.log" : draw(2) == 0 ? "%j.log" : "%j.%x";
        usual.appends = draw(4) == 0;
        usual.fails_by_itself = !calm_ && draw(8) == 0;
        usual.segments = choose(6, script + " resumes") ? 2 : 0;
        usual.ends_segments_with_zero = usual.segments > 0 && choose(2, "its segments end with status 0");
        usual.asks_for_runs = choose(10, script + " asks for a second run") ? 1 : 0;
        usual.gpus = choose(3, script + " has a GPU") ? 1 : 0;
        usual.needs_large_gpu = usual.gpus > 0 && choose(2, "it needs a larger one");
        usual.throttle = tasks > 1 && choose(3, script + " has a throttle") ? static_cast<int>(1 + draw(2)) : 0;
        if (stalls_) usual.stall = Seconds(30);
        if (stalls_ && usual.segments == 0 && choose(2, script + " hangs once")) usual.hangs = 1;
        chosen_[script] = usual;
    }

    std::string submit(const std::string& script, size_t tasks, const std::string& parent = "") {
        if (!contains(script, "#")) choose_work(script, tasks);
        const FakeCluster::Work& usual = cluster_.usual_work;
        make_folder(usual.directory);
        std::vector<Mebibytes> needs;
        while (needs.size() < tasks) needs.push_back({std::array{50.0, 150.0, 150.0, 900.0}.at(draw(4))});
        const std::string id = world_.submit(script, needs, parent);
        note(fmt::format("{} is submitted as {}, and {} {}", script, id, usual.appends ? "appends to" : "writes",
                         usual.log));
        return note_job(script, id, tasks);
    }

    const std::string& note_job(const std::string& script, const std::string& id, size_t tasks) {
        const SavedJob& saved = *cluster_.works.back().saved;
        replace_file(saved.script_path, *saved.script);
        sizes_[script] = tasks;
        return ids_[script] = id;
    }

    void submit_jobs() {
        const std::string array = submit("map", 3, submit("prepare", 1));
        const bool corresponds = choose(3, "the next array follows task by task");
        if (corresponds) cluster_.dependency_type = "aftercorr";
        submit("merge", corresponds ? 3 : 1, array);
        cluster_.dependency_type = "afterok";
        submit("lone", 1);
        if (calm_ || !choose(2, "an array is submitted without sfit")) return;
        cluster_.usual_work = {.opted_in = false, .directory = world_.folder.path, .log = "%A_%a.log", .gpus = 1};
        note_job("plain", cluster_.add_job("plain", {{50}, {150}}, {100}), 2);
    }

    /// Brings the fake up to what the owner has asked of sfit, as far as sfit has agreed to it.
    void note_requests(const std::string& script, const std::optional<RetryRequest>& request) {
        const auto holder = holder_of_id(*world_.store, ids_.at(script));
        if (!holder) return;
        if (std::ranges::none_of(world_.submitted, [&](const auto& entry) { return entry.first == script; }))
            world_.submitted.emplace_back(script, holder->token);
        for (const Task& task : load_watch(*world_.store, holder->token).tasks) {
            FakeCluster::Work& work = cluster_.work_of(script, static_cast<size_t>(std::max(task.number, 0)));
            work.opted_in = true;
            if (work.objection == "its array was cancelled" && !task.ended() && !task.no_retry) work.objection.clear();
            if (!request || std::exchange(asked_for_[&work - cluster_.works.data()], task.asked_for) == task.asked_for)
                continue;
            ++work.asked_by_owner;
            work.cancelled_by_user = work.cancelled_unseen = false;
            if (request->force) work.completions_redone = work.completions;
            if ((request->force || request->edited) && work.objection == "it was submitted again")
                work.objection.clear();
            if (!request->edited) continue;
            SavedJob edited = *work.saved;
            edited.script = read_file(edited.script_path, 1 << 20);
            work.saved = std::make_shared<const SavedJob>(std::move(edited));
        }
    }

    void take_up(const std::string& script, bool retries) {
        // The commands take an id, which names the last job to have had it.
        if (!ids_.contains(script)) return;
        const unsigned flag = draw(8);
        const RetryRequest options{.memory = draw(6) == 0 ? "2G" : "",
                                   .edited = flag < 2,
                                   .original = flag == 2,
                                   .force = flag == 3 && script == "lone"};
        const auto request = retries ? std::optional(options) : std::nullopt;
        note(fmt::format("sfit {} {}{}{}{} {}", retries ? "retry" : "watch", script, options.edited ? " --edited" : "",
                         options.original ? " --original" : "", options.force ? " --force" : "", options.memory));
        cluster_.before_action = [&] { note_requests(script, request); };
        world_.command(ids_.at(script), request);
        std::exchange(cluster_.before_action, [] {})();
    }

    void edit(const std::string& script) {
        const SavedJob& saved = *cluster_.work_of(script, 0).saved;
        if (!modified_at(saved.directory)) return;
        note(script + " is edited");
        replace_file(saved.script_path, fmt::format("{}echo {}\n", *saved.script, cluster_.tick()));
    }

    void for_each_task(const std::string& script, const std::function<void(FakeCluster::Work&)>& visit) {
        for (size_t task = 0; task < sizes_.at(script); ++task) visit(cluster_.work_of(script, task));
    }

    /// With another sample it is other work, which must not stand in the way of the retry.
    void submit_again(const std::string& script, bool is_same) {
        bool has_failed = false;
        for_each_task(script, [&](auto& work) { has_failed = has_failed || work.kills > 0; });
        if (sizes_.contains(script + "#again") || !has_failed || contains(story(), script + " --edited")) return;
        cluster_.advance(Seconds(5));
        for_each_task(script, [&](auto& work) {
            if (is_same && work.kills > 0 && work.requeued_at == 0) cluster_.object(work, "it was submitted again");
        });
        cluster_.usual_work = chosen_.at(script);
        cluster_.usual_work.program = script;
        if (!is_same) cluster_.usual_work.sample = "kidney";
        if (!is_same) note(script + " is used for other work");
        submit(script + "#again", sizes_.at(script));
    }

    void remove_folder(const std::string& script) {
        const std::string folder = cluster_.work_of(script, 0).directory;
        if (folder.ends_with("common") || sizes_.contains(script + "#again")) return;
        note("the folder of " + script + " is removed");
        std::filesystem::remove_all(folder);
        for_each_task(script, [&](auto& work) { cluster_.object(work, "its folder is gone"); });
        sizes_[script + "#again"] = 0;
    }

    void reuse_ids() {
        note("the controller loses its state");
        cluster_.lose_state();
        ids_.clear();
        cluster_.advance(Seconds(5));
        cluster_.usual_work = {.opted_in = false, .directory = "/"};
        for (const size_t tasks : {1U, 3U, 1U, 1U}) {
            const std::string script = fmt::format("stranger{}", cluster_.tick());
            cluster_.add_job(script, std::vector(tasks, Mebibytes{500}), {100});
        }
    }

    void act_as_owner() {
        const Words ids = cluster_.ids();
        if (ids.empty()) return;
        const std::string& id = ids[draw(static_cast<unsigned>(ids.size()))];
        const std::string script = std::array{"prepare", "map", "lone"}.at(draw(3));
        const unsigned action = draw(19);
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
            submit_again(script, action > 11);
        } else if (action < 16) {
            edit(script);
        } else if (action < 17) {
            for (const std::string& each : ids)
                if (cluster_.add_gpu_as_user(each)) note(each + " gets a second GPU by hand");
        } else {
            action == 17 ? remove_folder(script) : reuse_ids();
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

    /// Whether sfit has told the owner of this script that Slurm keeps refusing an action of one of these kinds.
    bool has_left_to_owner(const std::string& script, const std::vector<Action::Kind>& kinds) {
        return std::ranges::any_of(world_.submitted, [&](const auto& entry) {
            if (entry.first != script) return false;
            const Watch watch = load_watch(*world_.store, entry.second);
            return std::ranges::any_of(watch.notes.refusals, [&](const Action& refused) {
                return holds(kinds, refused.kind) && has_given_up(watch, refused);
            });
        });
    }

    bool was_requeued_by_owner(const std::string& script) {
        bool requeued = false;
        if (!script.empty()) for_each_task(script, [&](auto& work) { requeued = requeued || work.requeued_at > 0; });
        return requeued;
    }

    /// Slurm keeps a job whose dependency can never be met, and so the agent watches it.
    void cancel_stuck_children() {
        const auto waits_for_room = [&](const Task& task) {
            const auto* phase = std::get_if<Resubmitting>(&task.phase);
            return cluster_.most_queued > 0 && phase != nullptr && phase->first_refused != Instant{};
        };
        std::map<std::string, bool> rescued;
        for (const auto& [script, token] : world_.submitted) {
            const Watch watch = load_watch(*world_.store, token);
            rescued[script] = std::ranges::all_of(watch.tasks, &Task::is<Completed>);
            const std::string parent = script == "map" ? "prepare" : script == "merge" ? "map" : "";
            if (std::ranges::all_of(watch.tasks, &Task::is_done)) continue;
            if (parent.empty() || rescued[parent])
                cluster_.broken_unless(
                    script + " waits for nothing",
                    {{Excuse::parent_requeued, was_requeued_by_owner(parent)},
                     {Excuse::cancel_refused, has_left_to_owner(script, {Action::cancel_job, Action::cancel_retries,
                                                                         Action::cancel_spare_job})},
                     {Excuse::repair_refused, has_left_to_owner(parent, {Action::change_child})},
                     {Excuse::queue_full, std::ranges::any_of(watch.tasks, waits_for_room)}});
            note(script + " is cancelled, since it can never start");
            for (const Task& task : watch.tasks)
                if (!task.ended()) cluster_.cancel_as_user(std::string(array_id(task.slurm_id)));
        }
    }

    void check_task(const std::string& script, const Task& task, const FakeCluster::Work& work, const std::string& id) {
        const StopReason stop = task.ended() != nullptr ? task.ended()->stop : StopReason{};
        const auto broken = [&](std::string_view what, std::initializer_list<std::pair<Excuse, bool>> allowed = {}) {
            const std::string outcome = task.ended() != nullptr ? describe_end(task) : "";
            return cluster_.broken_unless(fmt::format("{} {} ({})", id, what, outcome), allowed);
        };
        if (task.is<Completed>() && work.completions == 0) broken("is called completed, and is not");
        if (stop.kind == StopReason::submitted_again && contains(story(), script + " is used for other work"))
            broken("gave way to other work");
        const bool has_reason = task.is<Cancelled>() || (task.is<Failed>() && stop);
        if (work.kills > 0 && work.completions == 0 && !has_reason)
            broken("failed, and has neither a retry nor a reason",
                   {{Excuse::state_lost, work.was_lost && stop.kind == StopReason::untraced},
                    {Excuse::untraced, stop.kind == StopReason::untraced}});
        if (!calm_ || work.completions == 1) return;
        // This reason has no kind of its own.
        const bool never_submitted =
            contains(stop.text, "submissions made no job") || std::ranges::any_of(work.parents, [&](size_t parent) {
                return unrescued_.contains(&cluster_.works[parent]);
            });
        if (broken("was not rescued", {{Excuse::never_submitted, work.completions == 0 && never_submitted}}))
            unrescued_.insert(&work);
    }

    void check_outcome() {
        for (const auto& [id, script] : cluster_.held_jobs())
            cluster_.broken_unless(
                id + " is left held",
                {{Excuse::cancel_refused,
                  has_left_to_owner(script, {Action::cancel_job, Action::cancel_retries, Action::cancel_spare_job})}});
        for (const auto& [script, token] : world_.submitted) {
            const Watch watch = load_watch(*world_.store, token);
            for (size_t task = 0; task < watch.tasks.size(); ++task)
                check_task(script, watch.tasks[task], cluster_.work_of(script, task), watch.id_of(watch.tasks[task]));
        }
    }

    World world_;
    FakeCluster& cluster_ = world_.cluster;
    bool calm_;   ///< the owner does nothing, so every job must finish
    bool stalls_; ///< its jobs have stall=, and some of them hang
    std::map<std::string, size_t> sizes_;
    std::map<std::string, std::string> ids_;
    std::map<std::string, FakeCluster::Work> chosen_;
    std::map<std::ptrdiff_t, int> asked_for_; ///< the last attempt that the owner has asked for, by the work's index
    std::set<const FakeCluster::Work*> unrescued_; ///< with an excuse, which holds for their children too
};

struct ExcuseShare {
    Excuse excuse;
    const char* name;
    double percent; ///< of the schedules that need it, as measured on 17,000
};

constexpr std::array<ExcuseShare, 14> excuse_shares{{
    {Excuse::too_soon, "too_soon", 1.4},
    {Excuse::cancel_refused, "cancel_refused", 0.85},
    {Excuse::exclusion_refused, "exclusion_refused", 0.04},
    {Excuse::cancel_unseen, "cancel_unseen", 0.08},
    {Excuse::array_cancelled, "array_cancelled", 0.04},
    {Excuse::later_writer, "later_writer", 0},
    {Excuse::folder_gone, "folder_gone", 0.75},
    {Excuse::owners_run, "owners_run", 0.2},
    {Excuse::parent_requeued, "parent_requeued", 0},
    {Excuse::repair_refused, "repair_refused", 0},
    {Excuse::never_submitted, "never_submitted", 0},
    {Excuse::queue_full, "queue_full", 0.01},
    {Excuse::state_lost, "state_lost", 4.7},
    {Excuse::untraced, "untraced", 0.04},
}};

/// What that share comes to, with room for chance: four standard deviations, and two more for the rarest.
double most_excused(double percent, size_t schedules) {
    const double expected = percent / 100 * static_cast<double>(schedules);
    return expected + 4 * std::sqrt(expected) + 2;
}

/// The schedules would prove little if they came to avoid these.
constexpr std::array schedule_events{"submitted again as",
                                     "requeued\n",
                                     "is withdrawn",
                                     "is kept as",
                                     "array was cancelled",
                                     "you asked for a retry",
                                     "it resumes with",
                                     "away from n1",
                                     "retry_on lists",
                                     "on a100 GPUs",
                                     "its script as it is now",
                                     "lacks the last attempt's",
                                     "until the rest of its array",
                                     "so it is ended"};

struct ScheduleTally {
    size_t schedules = 0;
    int failures = 0;
    std::map<std::string, size_t> seen;         ///< the schedules that had each event, if any did
    std::map<Excuse, std::vector<int>> excused; ///< the seeds that needed each

    void run(int seed) {
        Schedule schedule(static_cast<unsigned>(seed));
        const Words broken = schedule.run();
        if (!broken.empty()) {
            FAIL_CHECK(schedule.story() << "broken: " << join(broken, "; ") << "\nto run it again: SFIT_SCHEDULES="
                                        << seed << " build/bin/unit-tests '[schedules]'");
            REQUIRE(++failures < 10);
        }
        ++schedules;
        for (const Excuse excuse : schedule.excuses()) excused[excuse].push_back(seed);
        for (const char* event : schedule_events)
            if (contains(schedule.story(), event)) ++seen[event];
    }
};

} // namespace

TEST_CASE("under schedules of faults and of the owner's actions every promise holds", "[schedules]") {
    // The single ones reach races that few schedules do.
    const auto seeds = parse_task_set(
        variable("SFIT_SCHEDULES").value_or("0-1999,2133,4009,4195,7698,16134,25299,41343,60114,73291,79521,91202"));
    REQUIRE(seeds);
    ScheduleTally tally;
    for (const int seed : *seeds) tally.run(seed);
    // Fewer than the sanitizers run are chosen to be looked at, and are no sample.
    if (seeds->size() < 200) return;

    // A short run may miss a rare event by chance, so it goes on until it has met each.
    for (int seed = std::ranges::max(*seeds); tally.seen.size() < schedule_events.size() && tally.schedules < 2000;)
        tally.run(++seed);
    for (const char* event : schedule_events) {
        INFO(event);
        CHECK(tally.seen[event] >= std::max<size_t>(1, seeds->size() / 500));
    }
    for (const ExcuseShare& share : excuse_shares) {
        const std::vector<int>& needed_by = tally.excused[share.excuse];
        CAPTURE(share.name, needed_by);
        CHECK(static_cast<double>(needed_by.size()) <= most_excused(share.percent, tally.schedules));
    }
    CHECK(tally.excused.size() == excuse_shares.size()); // no excuse lacks a cap
}

} // namespace sfit::test
