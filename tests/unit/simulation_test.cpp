#include "tests/unit/world.hpp"

namespace sfit::test {

TEST_CASE("under a thousand schedules of faults no attempt is doubled, and no job is lost or stranded") {
    int retried_as_new_jobs = 0;
    int retried_in_place = 0;
    for (unsigned seed = 0; seed < 1000; ++seed) {
        World world(seed);
        FakeCluster& cluster = world.cluster;
        if (seed % 4 == 3) cluster.requeue_delay = Seconds(0);
        if (seed % 5 == 4) cluster.epilog = Seconds(15);
        const auto need = [&] { return Mebibytes{std::array{50.0, 150.0, 150.0, 900.0}.at(cluster.random() % 4)}; };
        const std::string first = world.submit("prepare", {need()});
        const std::string array = world.submit("map", {need(), need(), need()}, first);
        world.submit("merge", {need()}, array);
        const std::string unwanted = world.submit("unwanted", {need()});

        cluster.fault_rate = 0.03 * (1 + seed % 6);
        for (int step = 0; step < 25; ++step) {
            world.poll();
            if (cluster.random() % 30 == 0) cluster.cancel_as_user(unwanted);
            // Now and then the agent stays dead until the controller has forgotten the jobs.
            cluster.advance(cluster.random() % 10 == 0 ? Seconds(400) : Seconds(5 * (1 + cluster.random() % 4)));
        }
        cluster.fault_rate = 0;
        const bool ended = world.run_to_the_end();

        INFO("seed " << seed << "\n" << world.log);
        INFO(join(cluster.violations, "\n"));
        REQUIRE(cluster.violations.empty());
        REQUIRE((ended && cluster.is_idle()));
        for (const auto& work : cluster.works) REQUIRE(work.completions == (work.cancelled_by_user ? 0 : 1));
        REQUIRE(list_folder(world.paths.saved()).empty());
        retried_as_new_jobs += contains(world.log, "submitted again") ? 1 : 0;
        retried_in_place += contains(world.log, "requeued") ? 1 : 0;
    }
    CHECK(retried_as_new_jobs > 300);
    CHECK(retried_in_place > 300);
}

TEST_CASE("where Slurm refuses new limits, the retry is a new job") {
    World world(1);
    world.cluster.refuses_updates = true;
    CHECK(world.fate_of("assemble", {120}) == std::pair(1, true));
    CHECK_THAT(world.log, ContainsSubstring("Slurm did not take the new limits"));
    CHECK(world.cluster.violations.empty());
}

TEST_CASE("a job that is given a watched job's id is not retried") {
    World world(1);
    const std::string id = world.submit("ours", {{50}});
    world.poll();
    world.advance(Minutes(1));
    world.cluster.lose_state();
    REQUIRE(world.cluster.add_job("theirs", {{500}}, {100}) == id);
    world.advance(Minutes(1));
    REQUIRE(world.run_to_the_end());
    CHECK(world.cluster.work_of("theirs", 0).starts == 1);
    CHECK_THAT(world.log, ContainsSubstring("attempt 1 completed"));
}

TEST_CASE("a family that needs seven times its request comes to be rescued in one retry") {
    World world(1);
    const auto first = world.fate_of("assemble", {700});
    CHECK((first.first > 1 && first.second));
    for (int job = 0; job < 3; ++job) CHECK(world.fate_of("assemble", {690.0 + 10 * job}) == std::pair(1, true));
}

TEST_CASE("a family that no boost helps stops being retried, and others still are") {
    World world(1);
    CHECK(world.fate_of("leaky", {1e9}).first >= 2);
    for (int job = 0; job < 2; ++job) world.fate_of("leaky", {1e9});
    CHECK(world.fate_of("leaky", {1e9}).first == 0);
    CHECK_THAT(world.log, ContainsSubstring("more memory has not helped jobs like it"));
    CHECK(world.fate_of("sound", {150}).second);
}

TEST_CASE("a poll's queries do not grow with the number of jobs") {
    const auto queries_for = [](int jobs) {
        World world(1);
        for (int job = 0; job < jobs; ++job) world.submit("job" + std::to_string(job), {{150}});
        world.cluster.advance(Seconds(60));
        world.poll();
        return world.cluster.queries;
    };
    CHECK(queries_for(300) == queries_for(1));
}

} // namespace sfit::test
