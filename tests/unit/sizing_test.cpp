#include "tests/unit/support.hpp"

namespace sfit::test {

TEST_CASE("a job that fits its request is left alone by default") {
    RepeatedJob repeated;
    repeated.complete(GENERATE(1, 3, 30), {Minutes(GENERATE(20, 300)), {GENERATE(500.0, 4000.0)}});
    CHECK(repeated.size().limits == repeated.job.request);
}

TEST_CASE("fit mode cuts an oversized request, but not on one run's word") {
    RepeatedJob repeated;
    repeated.complete(1, {Minutes(20), {500}});
    CHECK_FALSE(repeated.size(Mode::fit).cut);
    repeated.complete(9, {Minutes(20), {500}});
    const Resources limits = repeated.size(Mode::fit).limits;
    CHECK(limits.time > Minutes(21));
    CHECK(limits.time < Minutes(200));
    CHECK(limits.memory.count > 550);
    CHECK(limits.memory.count < 3000);
}

TEST_CASE("one rescued run sizes its successor") {
    RepeatedJob repeated;
    const Resources boosted{Minutes(600), {32000}};
    repeated.run({Minutes(5), {8000}}, Ending::out_of_memory);
    CHECK(repeated.size().limits.memory.count >= 16000);
    SECTION("by the retry's limit while that runs") {
        repeated.history.note_retry("1", repeated.job.identity, boosted);
        CHECK(repeated.size().limits.memory >= boosted.memory);
    }
    SECTION("by its peak") {
        repeated.run({Minutes(20), {19000}}, Ending::completed, boosted, 2);
        CHECK(repeated.size().limits.memory.count > 19000);
        CHECK(repeated.size().limits.memory.count < 40000);
        CHECK(repeated.size(Mode::advise).limits == repeated.job.request);
    }
    SECTION("by the limit that worked, if the peak is no guide") {
        repeated.page_cache = true;
        repeated.run({Minutes(20), {GENERATE(0.0, 31990.0)}}, Ending::completed, boosted, 2);
        CHECK(repeated.size().limits.memory >= boosted.memory);
    }
    SECTION("and leaves an unrelated job alone") {
        repeated.job.identity = {"plot", 7, 8, 9};
        CHECK(repeated.size(Mode::fit).limits == repeated.job.request);
    }
}

TEST_CASE("page cache at the limit neither raises nor cuts") {
    RepeatedJob repeated;
    repeated.page_cache = true;
    repeated.complete(10, {Minutes(20), {7990}});
    CHECK(repeated.size(Mode::fit).limits.memory == repeated.job.request.memory);
}

TEST_CASE("a job that runs to any limit it gets is not raised for ever") {
    RepeatedJob repeated;
    repeated.job.request.time = Minutes(GENERATE(10, 600));
    Seconds longest{0};
    for (int i = 0; i < 40; ++i) {
        const Resources limits = repeated.size().limits;
        longest = std::max(longest, limits.time);
        if (i >= 5) CHECK(limits.time == repeated.job.request.time);
        repeated.run({limits.time, {500}}, Ending::timeout, limits);
    }
    CHECK(longest == (repeated.job.request.time == Minutes(10) ? Minutes(40) : Minutes(600)));
}

TEST_CASE("one timeout is enough for more time for a cheap job, even one that is known only by name") {
    RepeatedJob repeated;
    repeated.job.identity = {"simulate"};
    repeated.job.request.time = Minutes(120);
    repeated.run({Minutes(120), {500}}, Ending::timeout);
    CHECK(repeated.size().limits.time == Minutes(240));
}

TEST_CASE("a run that outgrew its request is outdated by five that fitted") {
    RepeatedJob repeated;
    repeated.run({Minutes(20), {8000}}, Ending::out_of_memory);
    repeated.complete(4, {Minutes(20), {500}});
    CHECK(repeated.size().choices.memory.rationale == Rationale::outgrew);
    repeated.complete(1, {Minutes(20), {500}});
    CHECK(repeated.size().choices.memory.rationale != Rationale::outgrew);
}

TEST_CASE("a job is not raised because its owner's other jobs have died") {
    RepeatedJob repeated;
    for (std::uint64_t job = 1; job <= 12; ++job) {
        repeated.job.identity = {std::array{"align", "sort", "call", "merge"}.at(job % 4), job % 4 + 1, job % 4 + 1,
                                 job % 4 + 1};
        repeated.run({Minutes(5), {8000}}, Ending::out_of_memory);
        repeated.run({Minutes(20), {24000}}, Ending::completed, Resources{Minutes(600), {32000}}, 2);
    }
    repeated.job.identity = {"hello", 7, 8, 9};
    repeated.job.array_size = 500;
    CHECK(repeated.size().limits == repeated.job.request);
}

TEST_CASE("need follows the input's size down as well as up") {
    RepeatedJob repeated;
    const auto with_input = [&](double gigabytes) {
        repeated.job.identity.input_bytes = gigabytes * 1e9;
        repeated.job.identity.invocation = 100 + static_cast<std::uint64_t>(10 * gigabytes);
        return repeated.size().limits.memory;
    };
    // 3000M, and 1000M for each gigabyte.
    for (const double gigabytes : {1.0, 2.0, 3.0, 30.0}) {
        const Resources limits{Minutes(600), with_input(gigabytes)};
        CHECK(limits.memory.count >= 3000 + 1000 * gigabytes);
        CHECK(limits.memory.count < 60000);
        repeated.run({Minutes(20), {3000 + 1000 * gigabytes}}, Ending::completed, limits);
    }
    CHECK(with_input(GENERATE(0.5, 1.0, 1.5)) == repeated.job.request.memory);
}

TEST_CASE("an array is sized for its worst task, unless its tasks are retried") {
    RepeatedJob repeated;
    const double large = GENERATE(3000.0, 30000.0);
    for (int array = 0; array < 6; ++array) {
        for (int task = 0; task < 100; ++task) {
            const Mebibytes need{task == 3 ? large : 200.0};
            repeated.history.add({.id = std::to_string(array) + "_" + std::to_string(task),
                                  .job = repeated.job,
                                  .granted = {Minutes(600), {std::max(8000.0, 1.2 * need.count)}},
                                  .elapsed = Minutes(10),
                                  .peak = {need, need},
                                  .ended = repeated.job.submitted + Minutes(10),
                                  .ending = Ending::completed});
        }
        repeated.job.submitted += Minutes(60);
    }
    repeated.job.array_size = 50;
    const Mebibytes limit = repeated.size(Mode::fit).limits.memory;
    CHECK(limit.count > large);
    CHECK(limit.count < 2.5 * large);
    CHECK(size_job(shipped_model(), repeated.history, repeated.job, {.watched = true}).limits == repeated.job.request);
}

TEST_CASE("jobs whose names differ by a sample's letters are cut as one family") {
    RepeatedJob repeated;
    for (const char* sample : {"AB", "CD", "EF", "GH", "IJ", "KL", "MN", "OP"}) {
        repeated.job.identity = {std::string("align_reads_") + sample};
        repeated.complete(1, {Minutes(20), {500}});
    }
    repeated.job.identity = {"align_reads_YZ"};
    CHECK(repeated.size(Mode::fit).limits.memory.count < 4000);
    CHECK(repeated.history.family_of(repeated.job.identity) == repeated.history.job_keys()[0].family);
}

TEST_CASE("the risk of running out is the chance of that outcome") {
    RepeatedJob repeated;
    repeated.job.identity.input_bytes = 1e9;
    repeated.complete(8, {Minutes(20), {2000}});
    const bool larger = GENERATE(false, true);
    if (larger) repeated.job.identity.input_bytes = 1e10;
    const Sizing sizing = repeated.size();
    const double risk = sizing.choices.memory.forecast->chance_above(8000);
    CHECK((risk > 0.8) == larger);
    CHECK(sizing.outcome[JobOutcome::out_of_memory] == Approx(risk).margin(1e-3));
    CHECK(sizing.outcome[JobOutcome::completes] <= 1 - risk + 1e-3);
}

TEST_CASE("cuts are held back in a burst and after a kill") {
    RepeatedJob repeated;
    repeated.complete(300, {Minutes(20), {500}});
    CHECK(repeated.size(Mode::fit, 3).cut);
    CHECK(repeated.size(Mode::fit, 10).limits.time == repeated.job.request.time);
    CHECK_FALSE(repeated.size(Mode::fit, 300).cut);
    const Resources cut = repeated.size(Mode::fit).limits;
    repeated.run({cut.time, {500}}, Ending::timeout, cut);
    repeated.complete(1, {Minutes(20), {500}});
    CHECK_FALSE(repeated.size(Mode::fit).cut);
    repeated.complete(10, {Minutes(20), {500}});
    CHECK(repeated.size(Mode::fit).cut);
}

TEST_CASE("the history stays bounded and keeps rare families") {
    RepeatedJob repeated;
    repeated.complete(3, {Minutes(20), {500}});
    const Identity rare = std::exchange(repeated.job.identity, {"sweep", 7, 8, 9});
    repeated.complete(10000, {Minutes(1), {50}});
    repeated.job.identity = rare;
    const auto similar_jobs = repeated.history.similar_jobs(repeated.job);
    CHECK(repeated.history.jobs().size() < 2000);
    CHECK(std::count_if(similar_jobs.begin(), similar_jobs.end(),
                        [](const SimilarJob& similar) { return similar.is_repeat; }) == 3);
}

} // namespace sfit::test
