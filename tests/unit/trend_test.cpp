// Sizing by a job's input and parameters, task by task.
#include "policy/history/trend.hpp"
#include "tests/unit/support.hpp"

#include <fmt/core.h>

#include <numeric>
#include <random>
#include <set>

namespace sfit::test {
namespace {

/// A script that is called with one number.
struct Sweep : RepeatedJob {
    std::string name = "--batch-size";

    Sweep& with(double value) {
        job.identity.arguments = 1;
        job.identity.parameters = format_parameters({{name, value}, {"--epochs", 10}});
        job.identity.invocation = fingerprint(job.identity.parameters);
        return *this;
    }
    void need(double mebibytes, Seconds time = Minutes(20)) {
        run({time, {mebibytes}}, Ending::completed,
            Resources{std::max(job.request.time, 2 * time), {std::max(8000.0, 2 * mebibytes)}});
    }
    Sizing watched() const { return size_job(shipped_model(), history, job, {.watched = true}); }
};

/// An array whose tasks need 500M, and 1000M for each gigabyte of input. It asks for 8000M.
struct Samples : RepeatedJob {
    static double need_of(double gigabytes) { return 500 + 1000 * gigabytes; }

    void submit(const std::vector<double>& gigabytes) {
        std::vector<LikeTasks> tasks;
        tasks.reserve(gigabytes.size());
        for (const double size : gigabytes) tasks.push_back({{static_cast<int>(tasks.size())}, size * 1e9});
        job.identity.groups = grouped(tasks);
        job.identity.input_bytes = std::ranges::max(gigabytes) * 1e9;
        job.identity.arguments = 1;
        job.identity.invocation = 100 + static_cast<std::uint64_t>(next_id);
        job.array_size = static_cast<int>(gigabytes.size());
    }

    /// A task that needs more than `limit` is killed.
    void run_array(const std::vector<double>& gigabytes, double limit = 1e6, double seconds_per_gigabyte = 0) {
        submit(gigabytes);
        for (size_t task = 0; task < gigabytes.size(); ++task) {
            const Mebibytes used{std::min(need_of(gigabytes[task]), limit)};
            Run run{.id = fmt::format("{}_{}", next_id, task),
                    .job = job,
                    .granted = {Minutes(6000), {limit}},
                    .elapsed = Seconds(600 + std::llround(seconds_per_gigabyte * gigabytes[task])),
                    .peak = {used, page_cache ? Mebibytes{} : used},
                    .ended = job.submitted + Minutes(10),
                    .ending = used.count < limit ? Ending::completed : Ending::out_of_memory};
            run.job.identity = job.identity.in_group(job.identity.group_of(static_cast<int>(task)));
            history.add(run);
        }
        ++next_id;
        job.submitted += Minutes(60);
    }

    const Resources& limits_of(const Sizing& sizing, size_t task) const {
        return sizing.task_limits.at(job.identity.group_of(static_cast<int>(task)));
    }
};

std::vector<double> uneven_inputs(size_t count) {
    std::vector<double> gigabytes;
    for (size_t i = 0; i < count; ++i)
        gigabytes.push_back(
            0.3 * std::pow(200, std::pow(static_cast<double>(i * 37 % count) / static_cast<double>(count), 2)));
    return gigabytes;
}

} // namespace

TEST_CASE("each task of an array is sized by its own input, in a few classes") {
    Samples samples;
    samples.run_array({1, 2, 4, 20});
    const std::vector<double> inputs = uneven_inputs(1000);
    samples.submit(inputs);
    const Sizing sizing = samples.size();
    double reserved = 0;
    double least = 0;
    std::set<double> classes;
    for (size_t task = 0; task < inputs.size(); ++task) {
        const double limit = samples.limits_of(sizing, task).memory.count;
        CHECK(limit >= std::max(8000.0, Samples::need_of(inputs[task])));
        CHECK((limit == 8000 || inputs[task] > 4));
        reserved += limit;
        least += std::max(8000.0, Samples::need_of(inputs[task]));
        classes.insert(limit);
    }
    CHECK(classes.size() == 6);
    CHECK(*classes.rbegin() == sizing.limits.memory.count);
    CHECK(reserved < 1.5 * least);
}

TEST_CASE("an array's large task taxes no array of small ones, and a larger one gets more") {
    Samples samples;
    samples.run_array({1, 25});
    samples.submit({1, 3});
    CHECK(samples.size().limits == samples.job.request);
    samples.submit({1, 40});
    const Sizing sizing = samples.size();
    CHECK(samples.limits_of(sizing, 0) == samples.job.request);
    CHECK(samples.limits_of(sizing, 1).memory.count > Samples::need_of(40));
}

TEST_CASE("a killed task speaks for those that are nearly as large, also where peaks may be page cache") {
    Samples samples;
    samples.page_cache = GENERATE(false, true);
    samples.run_array({1, 12}, 8000);
    samples.submit({1, 10, 12});
    const Sizing sizing = samples.size();
    CHECK(samples.limits_of(sizing, 0) == samples.job.request);
    CHECK(samples.limits_of(sizing, 1).memory.count > Samples::need_of(10));
    CHECK(samples.limits_of(sizing, 2).memory.count > Samples::need_of(12));
}

TEST_CASE("an array whose inputs are unknown is sized for the largest task that there has been") {
    Samples samples;
    samples.run_array({20, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5});
    samples.job.identity = {"align", 1, 2, 99};
    CHECK(samples.size().limits.memory.count > Samples::need_of(20));
}

TEST_CASE("fit mode cuts each task to its own need") {
    Samples samples;
    for (int array = 0; array < 8; ++array) samples.run_array({0.5, 1, 2, 4, 6});
    samples.submit({0.5, 5});
    const Sizing sizing = samples.size(Mode::fit);
    CHECK(sizing.cut);
    CHECK(samples.limits_of(sizing, 0).memory.count == Approx(1.6 * Samples::need_of(0.5)).epsilon(0.3));
    CHECK(samples.limits_of(sizing, 1).memory.count > Samples::need_of(5));
}

TEST_CASE("an array stakes time only for the tasks that get more, unless all must have the same") {
    Samples samples;
    samples.job.request.time = Minutes(30);
    samples.run_array({0.1, 0.5, 1, 4}, 8000, 600);
    std::vector<double> inputs(200, 0.1);
    inputs[7] = 5;
    samples.submit(inputs);
    const Sizing sizing = samples.size();
    CHECK(samples.limits_of(sizing, 7).time > Minutes(60));
    CHECK(samples.limits_of(sizing, 8).time == Minutes(30));
    const Sizing whole = size_job(shipped_model(), samples.history, samples.job, {.has_classes = false});
    CHECK(whole.limits.time == Minutes(30));
    CHECK(whole.choices.time.rationale == Rationale::over_budget);
}

TEST_CASE("waiting tasks are raised by their own input once the first have ended") {
    Samples samples;
    const Instant submitted = samples.job.submitted;
    samples.run_array({1, 2, 4});
    samples.submit({1, 20});
    samples.job.submitted = submitted;
    const LateRaise raise = size_again(shipped_model(), samples.history, samples.job, {}, {2, samples.job.request},
                                       submitted + Minutes(20));
    CHECK(raise.limits.at(samples.job.identity.group_of(0)) == samples.job.request);
    CHECK(raise.limits.at(samples.job.identity.group_of(1)).memory.count > Samples::need_of(20));
}

TEST_CASE("tasks are grouped by their parameters, but not by those that only count them") {
    std::vector<LikeTasks> tasks;
    tasks.reserve(300);
    for (int task = 0; task < 300; ++task)
        tasks.push_back(
            {{task},
             0,
             format_parameters({{"--chunk", task + 1}, {"--lr", 1.0 / (task + 2)}, {"--width", 64 << (task % 3)}})});
    const auto groups = grouped(tasks);
    REQUIRE(groups.size() == 3);
    CHECK(groups[0].parameters == "--width=128\n");
    CHECK(groups[0].tasks.size() == 100);
}

TEST_CASE("a parameter that has moved the need sizes a job, upward and downward") {
    Sweep sweep;
    const double power = GENERATE(1, 2, -1);
    const auto need_at = [&](double value) { return 900 + 12000 * std::pow(value / 64, power); };
    for (const double value : {32, 128, 64, 16}) sweep.with(value).need(need_at(value));
    const double large = power > 0 ? 200 : 12;
    const Choice raised = sweep.with(large).size().choices.memory;
    CHECK(raised.parameter == "--batch-size");
    CHECK(raised.limit > need_at(large));
    CHECK(raised.limit < 1.5 * need_at(large));
    const double small = power > 0 ? 12 : 400;
    CHECK(sweep.with(small).size().limits == sweep.job.request);
    for (int run = 0; run < 30; ++run) sweep.with(16 << (run % 4)).need(need_at(16 << (run % 4)));
    const double cut = sweep.with(small).size(Mode::fit).limits.memory.count;
    CHECK(cut > need_at(small));
    CHECK(cut < 2 * need_at(small));
}

TEST_CASE("time follows a parameter too") {
    Sweep sweep;
    sweep.job.request.time = Minutes(60);
    for (const int steps : {10, 20, 40}) sweep.with(steps).need(500, Minutes(steps));
    CHECK(sweep.with(100).size().limits.time > Minutes(100));
    CHECK(sweep.size().choices.memory.parameter.empty());
    CHECK(sweep.with(30).size().limits.time == Minutes(60));
}

TEST_CASE("a number that has nothing to do with the need is seldom taken to move it") {
    std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)
    const int runs = GENERATE(3, 4, 6, 20);
    const bool counts_on = GENERATE(false, true);
    int taught = 0;
    for (int family = 0; family < 300; ++family) {
        Sweep sweep;
        sweep.name = "$1";
        for (int run = 1; run <= runs; ++run)
            sweep.with(counts_on ? run : static_cast<double>(random() % 1000 + 1))
                .need(static_cast<double>(random() % 3000 + 1000));
        taught += sweep.with(2000).size().choices.memory.parameter.empty() ? 0 : 1;
    }
    CAPTURE(runs, counts_on);
    CHECK(taught <= 3);
}

TEST_CASE("one slow molecule is raised again, however long ago it ran, and the quick ones are not") {
    Sweep sweep;
    sweep.job.request.time = Minutes(60);
    const auto molecule = [&](std::uint64_t number, std::uint64_t run) -> Sweep& {
        sweep.job.identity.arguments = number;
        sweep.job.identity.invocation = 1000 * number + run;
        return sweep;
    };
    molecule(1, 1).need(500, Minutes(10));
    molecule(2, 1).need(500, Minutes(90));
    CHECK(molecule(1, 2).size().limits.time == Minutes(60));
    for (std::uint64_t other = 3; other < 60; ++other) molecule(other, 1).need(500, Minutes(10));
    CHECK(molecule(2, 2).size().limits.time > Minutes(90));
    CHECK(molecule(99, 1).size().limits.time == Minutes(60));
}

TEST_CASE("a watched family pays for a rare retry, and not for a raise of every job") {
    Sweep sweep;
    for (int run = 0; run < 10; ++run) sweep.need(3000);
    sweep.need(30000);
    CHECK(sweep.size().limits.memory.count > 30000);
    CHECK(sweep.watched().limits == sweep.job.request);
    sweep.need(30000);
    CHECK(sweep.watched().limits.memory.count > 30000);
}

TEST_CASE("a cut comes nearer to the largest peak as the runs grow in number, and less so in a burst") {
    RepeatedJob repeated;
    double limit = 8000;
    for (const int runs : {3, 17, 80}) {
        repeated.complete(runs, {Minutes(20), {2000}});
        const double last = std::exchange(limit, repeated.size(Mode::fit).limits.memory.count);
        CHECK(limit < last);
    }
    CHECK(limit > 1.05 * 2002);
    CHECK(limit < 1.13 * 2002);
    CHECK(repeated.size(Mode::fit, 50).limits.memory.count > 1.2 * 2002);
}

TEST_CASE("a process is cut by its own peaks, and not by those of one with a like name") {
    RepeatedJob repeated;
    repeated.job.request.memory = {72000};
    for (int run = 0; run < 108; ++run) {
        repeated.job.identity = {"NFCORE_METHYLSEQ:BISMARK:BISMARK_ALIGN"};
        repeated.complete(1, {Minutes(200), {39400}});
        repeated.job.identity = {"NFCORE_METHYLSEQ:BISMARK:BISMARK_EXTRACT"};
        repeated.complete(1, {Minutes(60), {run % 3 == 0 ? 118.0 + run : 3600.0 - 5 * run}});
    }
    const double limit = repeated.size(Mode::fit).limits.memory.count;
    CHECK(limit > 3600);
    CHECK(limit < 1.4 * 3600);
}

} // namespace sfit::test
