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
    CHECK((limits.time > Minutes(21) && limits.time < Minutes(200)));
    CHECK((limits.memory.count > 550 && limits.memory.count < 3000));
}

TEST_CASE("one rescued run sizes its successor") {
    RepeatedJob repeated;
    const Resources boosted{Minutes(600), {32000}};
    repeated.run({Minutes(5), {8000}}, Ending::out_of_memory);
    CHECK(repeated.size().limits.memory.count >= 16000);
    SECTION("by the retry's limit while that runs") {
        repeated.history.note_retry("1", boosted);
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
    Seconds longest{0};
    for (int i = 0; i < 40; ++i) {
        const Resources limits = repeated.size().limits;
        longest = std::max(longest, limits.time);
        if (i >= 5) CHECK(limits.time == repeated.job.request.time);
        repeated.run({limits.time, {500}}, Ending::timeout, limits);
    }
    CHECK(longest > repeated.job.request.time);
}

TEST_CASE("timeouts known only by name raise nothing until more time has helped this user") {
    RepeatedJob repeated;
    repeated.job.identity = {"align"};
    const bool has_helped = GENERATE(false, true);
    if (has_helped) repeated.run({Minutes(700), {500}}, Ending::completed, Resources{Minutes(1200), {8000}});
    repeated.job.identity = {"simulate"};
    for (int i = 0; i < 2; ++i) repeated.run({Minutes(600), {500}}, Ending::timeout);
    CHECK((repeated.size().limits.time > repeated.job.request.time) == has_helped);
}

TEST_CASE("a kill known only by name is outdated by a later run that fitted") {
    RepeatedJob repeated;
    const bool by_script = GENERATE(false, true);
    if (!by_script) repeated.job.identity = {"align"};
    repeated.run({Minutes(20), {8000}}, Ending::out_of_memory);
    CHECK(repeated.size().choices.memory.rationale == Rationale::outgrew);
    const Job killed = repeated.job;
    repeated.job.request.time = Minutes(300);
    if (by_script) ++repeated.job.identity.invocation;
    repeated.run({Minutes(20), {500}});
    repeated.job.identity = killed.identity;
    repeated.job.request = killed.request;
    CHECK((repeated.size().choices.memory.rationale == Rationale::outgrew) == by_script);
}

TEST_CASE("an array is sized for its worst task") {
    RepeatedJob repeated;
    for (int array = 0; array < 6; ++array) {
        for (int task = 0; task < 100; ++task)
            repeated.history.add({.id = std::to_string(array) + "_" + std::to_string(task),
                                  .job = repeated.job,
                                  .granted = repeated.job.request,
                                  .elapsed = Minutes(10),
                                  .peak = {{task == 3 ? 3000.0 : 200.0}},
                                  .ended = repeated.job.submitted + Minutes(10),
                                  .ending = Ending::completed});
        repeated.job.submitted += Minutes(60);
    }
    repeated.job.array_size = 50;
    const Mebibytes limit = repeated.size(Mode::fit).limits.memory;
    CHECK((limit.count > 3000 && limit < repeated.job.request.memory));
}

TEST_CASE("cuts are held back in a burst and after a kill") {
    RepeatedJob repeated;
    repeated.complete(300, {Minutes(20), {500}});
    CHECK(repeated.size(Mode::fit, 3).cut);
    CHECK_FALSE(repeated.size(Mode::fit, 200).cut);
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
