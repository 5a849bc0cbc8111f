#pragma once

#include "agent/learning/data_files.hpp"
#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/poll.hpp"
#include "agent/retry/by_hand.hpp"
#include "agent/store/watch_table.hpp"
#include "common/state/spool.hpp"
#include "policy/watch/adoption.hpp"
#include "tests/unit/fake_target.hpp"
#include "tests/unit/support.hpp"

namespace sfit::test {

inline const std::vector<Signature>& shipped_signatures() {
    static const auto signatures = parse_signatures(source_file("share/signatures.toml"), "signatures.toml");
    return signatures;
}

/// The real agent and history against a fake cluster.
struct World {
    TemporaryFolder folder;
    StatePaths paths{folder.path};
    FakeCluster cluster;
    AgentServices services{
        cluster, shipped_model(), shipped_signatures(), {}, [this](const std::string& line) { log += line + "\n"; }};
    std::unique_ptr<Store> store = Store::open_to_write(paths);
    std::string log;
    MigrationSettings migration; ///< of the jobs submitted from now on
    ResumeSettings resume;       ///< likewise
    FakeRemote far{cluster};
    std::vector<std::pair<std::string, std::string>> submitted; ///< each script, and its token
    int tokens = 0;

    explicit World(unsigned seed) : cluster(seed) {
        services.connections =
            std::make_shared<Connections>([this](const TargetConfig& /*config*/) { return far.connect(); });
        services.connections->wait_for_calls();
        cluster.usual_work.directory = folder.path;
    }

    void advance(Seconds time) {
        for (; time > Seconds(0); time -= Seconds(5)) {
            cluster.advance(Seconds(5));
            far.advance();
        }
    }

    /// The record of a job that it puts in the queue.
    SubmissionRecord enqueue(const std::string& name, const std::vector<Mebibytes>& needs,
                             const std::string& after_ok = "", int attempts = 20) {
        const Resources limits{Minutes(10), {100}};
        const std::uint64_t command = fingerprint(FakeCluster::name_of_script(name));
        const FakeCluster::Work& usual = cluster.usual_work;
        // The warning comes between the fake's shortest run and its usual one.
        const ScriptHints hints{.warning_signal = usual.ends_segments_with_zero ? 10 : 0,
                                .warning_time = limits.time - Seconds(45),
                                .resumes = usual.segments > 0,
                                .retry_on = {75}};
        return {.token = fmt::format("{:016x}", ++tokens),
                .job_id = cluster.add_job(name, needs, limits.memory, after_ok),
                .job = {.identity = {FakeCluster::name_of_script(name), command, command, fingerprint(name)},
                        .request = limits,
                        .submitted = cluster.now()},
                .granted = limits,
                .array = needs.size() > 1 ? "0-" + std::to_string(needs.size() - 1) : "",
                .dependency = after_ok.empty() ? "" : cluster.dependency_type + ":" + after_ok,
                .watched = true,
                .caps = {.attempts = attempts},
                .migration = migration,
                .directory = usual.directory,
                .output_pattern = usual.log,
                .appends_to_log = usual.appends,
                .resume = resume,
                .hints = hints,
                .command = command};
    }

    std::string submit(const std::string& name, const std::vector<Mebibytes>& needs, const std::string& after_ok = "",
                       int attempts = 20) {
        const SubmissionRecord record = enqueue(name, needs, after_ok, attempts);
        submitted.emplace_back(name, record.token);
        save_job(paths, record.token, {.script = "#!" + name});
        spool_record(paths, record);
        return record.job_id;
    }

    /// The numbers of the tasks that are to run again.
    struct TakenUp {
        std::vector<int> decided;
        std::vector<int> under_way;
    };

    /// What `sfit watch` and `sfit retry` do with a job once they have its record. Either may be killed, or find Slurm
    /// silent.
    TakenUp take_up(const std::string& name, const SubmissionRecord& record, bool retries) {
        TakenUp taken;
        try {
            drain_spool(*store);
            refresh_site(*store, cluster, Minutes(30));
            const Site site = stored_site(*store);
            WatchedJobs jobs{*store, {}, [this] { return cluster.now(); }, services.log, cluster.queue()};
            // The commands take an id, which names the last job to have had it.
            if (const auto holder = holder_of_id(*store, record.job_id); holder && holder->token != record.token)
                return {};
            const auto known = try_load_watch(*store, record.token);
            const JobSighting sighting =
                sighting_of(record.job_id, jobs.queue, cluster.attempts_of({record.job_id}, false));
            if (!known &&
                (sighting.empty() || !sighting.is_job_of(record.job.submitted, record.job.identity.name, false)))
                return {};
            Watch& watch = jobs.watches.emplace_back(known.value_or(Watch{record, adopted_tasks(record, sighting)}));
            OpenTrips trips{jobs, *services.connections, services.config};
            RetryDecider decider{jobs, trips, site, services.model};
            TaskRefs refs;
            for (Task& task : watch.tasks) refs.push_back({&watch, &task});
            store->transact([&] {
                const ByHand result =
                    retries ? retry_by_hand(decider, cluster, services.signatures, refs, {}) : ByHand{};
                if (result.unrecorded) throw NoAnswer("not recorded yet");
                for (const TaskRef ref : refs)
                    if (!ref.task->ended() && jobs.entry(ref) != nullptr) opt_in(*ref.task, *jobs.entry(ref));
                save_job(paths, record.token, {.script = "#!" + name});
                open_watch(*store, watch, cluster.now());
                for (const auto& entry : result.decided) taken.decided.push_back(entry.first.task->number);
                for (const TaskRef ref : result.under_way) taken.under_way.push_back(ref.task->number);
            });
            if (!known) submitted.emplace_back(name, record.token);
        } catch (const Killed&) {
            return {};
        } catch (const Error&) {
            return {};
        }
        return taken;
    }

    bool poll() {
        try {
            const int faults = cluster.faults;
            const int began = cluster.tick();
            const PollResult result = poll_once(*store, services);
            if (cluster.faults == faults) cluster.last_whole_poll = began;
            return result.has_work;
        } catch (const Killed&) {
            return true;
        }
    }

    bool run_to_the_end() {
        for (int polls = 0; polls < 2000; ++polls) {
            if (!poll()) return true;
            advance(Seconds(15));
        }
        return false;
    }

    /// How many retries the next job of this name takes, and whether it then completes.
    std::pair<int, bool> fate_of(const std::string& name, Mebibytes need) {
        submit(name, {need}, "", 5);
        REQUIRE(run_to_the_end());
        cluster.advance(Minutes(10));
        return {cluster.works.back().starts - 1, cluster.works.back().completions == 1};
    }
};

} // namespace sfit::test
