#include "tests/unit/support.hpp"

namespace sfit::test {

TEST_CASE("a job that fits its request is left alone by default") {
    Habit habit;
    habit.complete(GENERATE(1, 3, 30), {Minutes(GENERATE(20, 300)), {GENERATE(500.0, 4000.0)}});
    CHECK(habit.size().limits == habit.job.request);
}

TEST_CASE("fit mode cuts an oversized request, but not on one run's word") {
    Habit habit;
    habit.complete(1, {Minutes(20), {500}});
    CHECK_FALSE(habit.size(Mode::fit).cut);
    habit.complete(9, {Minutes(20), {500}});
    const Resources limits = habit.size(Mode::fit).limits;
    CHECK((limits.time > Minutes(21) && limits.time < Minutes(200)));
    CHECK((limits.memory.count > 550 && limits.memory.count < 3000));
}

TEST_CASE("one rescued run sizes its successor") {
    Habit habit;
    const Resources boosted{Minutes(600), {32000}};
    habit.run({Minutes(5), {8000}}, Ending::out_of_memory);
    CHECK(habit.size().limits.memory.count >= 16000);
    SECTION("by the retry's limit while that runs") {
        habit.history.note_retry("1", boosted);
        CHECK(habit.size().limits.memory >= boosted.memory);
    }
    SECTION("by its peak") {
        habit.run({Minutes(20), {19000}}, Ending::completed, boosted, 2);
        CHECK(habit.size().limits.memory.count > 19000);
        CHECK(habit.size().limits.memory.count < 40000);
        CHECK(habit.size(Mode::advise).limits == habit.job.request);
    }
    SECTION("by the limit that worked, if the peak is no guide") {
        habit.page_cache = true;
        habit.run({Minutes(20), {GENERATE(0.0, 31990.0)}}, Ending::completed, boosted, 2);
        CHECK(habit.size().limits.memory >= boosted.memory);
    }
    SECTION("and leaves an unrelated job alone") {
        habit.job.identity = {"plot", 7, 8, 9};
        CHECK(habit.size(Mode::fit).limits == habit.job.request);
    }
}

TEST_CASE("page cache at the limit neither raises nor cuts") {
    Habit habit;
    habit.page_cache = true;
    habit.complete(10, {Minutes(20), {7990}});
    CHECK(habit.size(Mode::fit).limits.memory == habit.job.request.memory);
}

TEST_CASE("a job that runs to any limit it gets is not raised for ever") {
    Habit habit;
    Seconds longest{0};
    for (int i = 0; i < 40; ++i) {
        const Resources limits = habit.size().limits;
        longest = std::max(longest, limits.time);
        if (i >= 5) CHECK(limits.time == habit.job.request.time);
        habit.run({limits.time, {500}}, Ending::timeout, limits);
    }
    CHECK(longest > habit.job.request.time);
}

TEST_CASE("timeouts known only by name raise nothing until more time has helped this user") {
    Habit habit;
    habit.job.identity = {"align"};
    const bool has_helped = GENERATE(false, true);
    if (has_helped) habit.run({Minutes(700), {500}}, Ending::completed, Resources{Minutes(1200), {8000}});
    habit.job.identity = {"simulate"};
    for (int i = 0; i < 2; ++i) habit.run({Minutes(600), {500}}, Ending::timeout);
    CHECK((habit.size().limits.time > habit.job.request.time) == has_helped);
}

TEST_CASE("a kill known only by name is outdated by a later run that fitted") {
    Habit habit;
    const bool by_script = GENERATE(false, true);
    if (!by_script) habit.job.identity = {"align"};
    habit.run({Minutes(20), {8000}}, Ending::out_of_memory);
    CHECK(habit.size().choices.memory.rationale == Rationale::outgrew);
    const Job killed = habit.job;
    habit.job.request.time = Minutes(300);
    if (by_script) ++habit.job.identity.invocation;
    habit.run({Minutes(20), {500}});
    habit.job.identity = killed.identity;
    habit.job.request = killed.request;
    CHECK((habit.size().choices.memory.rationale == Rationale::outgrew) == by_script);
}

TEST_CASE("an array is sized for its worst task") {
    Habit habit;
    for (int array = 0; array < 6; ++array) {
        for (int task = 0; task < 100; ++task)
            habit.history.add({.id = std::to_string(array) + "_" + std::to_string(task),
                               .job = habit.job,
                               .granted = habit.job.request,
                               .elapsed = Minutes(10),
                               .peak = {{task == 3 ? 3000.0 : 200.0}},
                               .ended = habit.job.submitted + Minutes(10),
                               .ending = Ending::completed});
        habit.job.submitted += Minutes(60);
    }
    habit.job.tasks = 50;
    const Mebibytes limit = habit.size(Mode::fit).limits.memory;
    CHECK((limit.count > 3000 && limit < habit.job.request.memory));
}

TEST_CASE("the breaker holds cuts back in a burst and after a kill") {
    Habit habit;
    habit.complete(300, {Minutes(20), {500}});
    CHECK(habit.size(Mode::fit, 3).cut);
    CHECK_FALSE(habit.size(Mode::fit, 200).cut);
    const Resources cut = habit.size(Mode::fit).limits;
    habit.run({cut.time, {500}}, Ending::timeout, cut);
    habit.complete(1, {Minutes(20), {500}});
    CHECK_FALSE(habit.size(Mode::fit).cut);
    habit.complete(10, {Minutes(20), {500}});
    CHECK(habit.size(Mode::fit).cut);
}

TEST_CASE("the history stays bounded and keeps rare families") {
    Habit habit;
    habit.complete(3, {Minutes(20), {500}});
    const Identity rare = std::exchange(habit.job.identity, {"sweep", 7, 8, 9});
    habit.complete(10000, {Minutes(1), {50}});
    habit.job.identity = rare;
    const auto relatives = habit.history.relatives(habit.job);
    CHECK(habit.history.jobs().size() < 2000);
    CHECK(std::count_if(relatives.begin(), relatives.end(), [](const Relative& relative) { return relative.twin; }) ==
          3);
}

} // namespace sfit::test
