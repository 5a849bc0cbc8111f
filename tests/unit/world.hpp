#pragma once

#include "agent/learning/data_files.hpp"
#include "agent/learning/publish.hpp"
#include "agent/poll.hpp"
#include "agent/store/watch_table.hpp"
#include "common/state/spool.hpp"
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
    FakeRemote far{cluster};
    std::vector<std::pair<std::string, std::string>> submitted; ///< each script, and its token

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

    std::string submit(const std::string& name, const std::vector<Mebibytes>& needs, const std::string& after_ok = "",
                       int attempts = 20) {
        const Resources limits{Minutes(10), {100}};
        const std::uint64_t command = fingerprint(FakeCluster::name_of_script(name));
        const SubmissionRecord record{
            .token = fmt::format("{:016x}", submitted.size() + 1),
            .job_id = cluster.add_job(name, needs, limits.memory, after_ok),
            .job = {.identity = {FakeCluster::name_of_script(name), command, command, fingerprint(name)},
                    .request = limits,
                    .submitted = cluster.now()},
            .granted = limits,
            .array = needs.size() > 1 ? "0-" + std::to_string(needs.size() - 1) : "",
            .watched = true,
            .caps = {.attempts = attempts},
            .migration = migration,
            .directory = cluster.usual_work.directory,
            .output_pattern = cluster.usual_work.log,
            .appends_to_log = cluster.usual_work.appends,
            .command = command};
        submitted.emplace_back(name, record.token);
        save_job(paths, record.token, {.script = "#!" + name});
        spool_record(paths, record);
        return record.job_id;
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
