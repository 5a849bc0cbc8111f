#include "agent/setup/checkup.hpp"
#include "common/os/system.hpp"
#include "policy/studies/features.hpp"
#include "policy/studies/run_log.hpp"
#include "policy/studies/usage.hpp"
#include "tests/unit/support.hpp"

namespace sfit::test {

TEST_CASE("a report counts a job once, its rescue, and what its cuts saved and cost") {
    RepeatedJob repeated; // asks for ten hours and 8000M
    std::vector<Run> runs(3);
    for (Run& run : runs) run = repeated.run({Minutes(60), {1000}}, Ending::completed, {{Minutes(120), {8000}}});
    runs.push_back(repeated.run({Minutes(120), {900}}, Ending::timeout, {{Minutes(120), {8000}}}));
    runs.push_back(repeated.run({Minutes(180), {2000}}, Ending::completed, std::nullopt, 2));
    const UsageReport report = summarise_usage(runs, shipped_model());
    const Tally& total = report.total;
    CHECK(total.jobs == 4);
    CHECK(total.cut == 4);
    CHECK(total.killed_by_cut == 1);
    CHECK(total.rescued == 1);
    CHECK(total.saved.time == 3 * 8 - 2);
    CHECK(total.core_hours == 8);
    CHECK(total.lost_to_cuts == 2);
    CHECK(total.used.time == 6);
    CHECK(total.asked.time == 40);
    const FamilyUsage& family = report.families.at(0);
    CHECK(family.usage.memory.typical == 1000);
    CHECK(family.usage.memory.peak == 2000);
}

TEST_CASE("a report suggests the limits that the wrapper would set, rounded up") {
    RepeatedJob repeated;
    std::vector<Run> runs(10);
    for (Run& run : runs) run = repeated.run({Minutes(60), {1000}});
    repeated.job.submitted = runs.back().ended;
    const Resources limits = repeated.size(Mode::fit).limits;
    REQUIRE(limits.memory < repeated.job.request.memory);
    REQUIRE(limits.time < repeated.job.request.time);
    const std::string memory = format_memory_option({round_limit(Resource::memory, limits.memory.count)});
    const Seconds time(std::llround(round_limit(Resource::time, limits[Resource::time])));
    CHECK(summarise_usage(runs, shipped_model()).families.at(0).suggestion ==
          Words{"--mem=" + memory, "--time=" + format_duration(time)});

    for (Run& run : runs) run.nodes = 2;
    CHECK(summarise_usage(runs, shipped_model()).families[0].suggestion[0] == "--mem-per-cpu=" + memory);
}

TEST_CASE("names that differ by a sample's letters share a row of a report") {
    RepeatedJob repeated;
    std::vector<Run> runs;
    for (const char* name : {"align_reads_AB", "align_reads_CD", "plot", "align_reads_EF"}) {
        repeated.job.identity = {name};
        runs.push_back(repeated.run({Minutes(60), {1000}}));
    }
    const auto families = summarise_usage(runs, shipped_model()).families;
    REQUIRE(families.size() == 2);
    CHECK(families[0].name == "align_reads_*");
    CHECK(families[0].tally.jobs == 3);
}

TEST_CASE("a suggested limit is round, and never below what it is made from") {
    CHECK(round_limit(Resource::time, 61 * 60) == 65 * 60);
    CHECK(round_limit(Resource::time, 23.5 * 3600) == 24 * 3600);
    CHECK(round_limit(Resource::memory, 385) == 400);
    CHECK(round_limit(Resource::memory, 32.2 * 1024) == 33 * 1024);
    for (const Resource resource : all_resources)
        for (int step = 0; step < 200; ++step)
            CHECK(round_limit(resource, std::pow(1.09, step)) >= std::pow(1.09, step) - 1e-3);
}

TEST_CASE("a job's features do not change with anything that had not ended when it was submitted") {
    RepeatedJob repeated;
    std::vector<Run> runs(20);
    for (Run& run : runs) run = repeated.run({Minutes(10 + repeated.next_id), {100.0 * repeated.next_id}});
    runs[10].ended = runs[15].job.submitted;
    const auto rows = submit_features(runs, Quantity::memory, {}).rows;
    runs[10].peak.total = {9999};
    const auto changed = submit_features(runs, Quantity::memory, {}).rows;
    // The first job has no row, since nothing at all had ended.
    for (size_t job = 1; job < runs.size(); ++job)
        CHECK(std::equal(rows[job - 1].begin(), rows[job - 1].end() - 1, changed[job - 1].begin()) == (job <= 15));
}

TEST_CASE("the doctor names each setting of Slurm that hinders sfit, with its remedy") {
    const auto troubles = [](const std::string& lines) {
        Words subjects;
        for (const Finding& finding : examine_slurm(
                 lines + "\nAccountingStorageType = accounting_storage/slurmdbd\nJobAcctGatherFrequency = 30\n"
                         "JobAcctGatherType = jobacct_gather/cgroup\nMinJobAge = 300 sec\nSLURM_VERSION = 23.02.7")) {
            CHECK((finding.level == Finding::ok) == finding.remedy.empty());
            if (finding.level != Finding::ok) subjects.push_back(finding.subject);
        }
        return join(subjects, ",");
    };
    CHECK(troubles("JobRequeue = 0").empty());
    CHECK(troubles("AccountingStorageType = (null)") == "accounting");
    CHECK(troubles("JobAcctGatherType = jobacct_gather/none") == "memory sampling");
    CHECK(troubles("JobAcctGatherFrequency = task=0") == "memory sampling");
    CHECK(troubles("SLURM_VERSION = 24.11.5") == "page cache");
    const auto remedy = [](bool measures) {
        const Findings findings =
            examine_slurm("JobAcctGatherType = jobacct_gather/cgroup\nSLURM_VERSION = 24.11.5", measures);
        return std::ranges::find(findings, "page cache", &Finding::subject)->remedy;
    };
    CHECK_THAT(remedy(false), ContainsSubstring("measure = true"));
    CHECK(remedy(true).empty());
    CHECK(troubles("SLURM_VERSION = 25.11.1\nJobAcctGatherParams = no_file_cache").empty());
    CHECK(troubles("MinJobAge = 10 sec") == "MinJobAge");
}

TEST_CASE("a moment in the past is a date, the last time of day, or a span") {
    const Instant from = parse_moment("2026-03-01T12:00", {}).value();
    const auto hours_ago = [&](const char* text) {
        return (from - parse_moment(text, from, Toward::past).value()).count() / 3600;
    };
    CHECK(hours_ago("2d") == 48);
    CHECK(hours_ago("now-1week") == 168);
    CHECK(hours_ago("18:00") == 18);
    CHECK(hours_ago("09:00") == 3);
}

TEST_CASE("a run comes out of a packed log as it went in") {
    const Run first{.id = "12_3",
                    .user = "ada",
                    .job = {{"name", 1, ~0ULL, 3, 0.5, 4, "-b=16\n"},
                            "short",
                            4,
                            9,
                            {Minutes(5), {0.1}},
                            Instant(Seconds(77)),
                            {true, false}},
                    .granted = {Minutes(6), {7}},
                    .elapsed = Seconds(8),
                    .peak = {{9.25}, {1}, true},
                    .cpu_time = Seconds(10),
                    .started = Instant(Seconds(78)),
                    .ended = Instant(Seconds(86)),
                    .ending = Ending::timeout,
                    .attempt = 2,
                    .nodes = 3,
                    .tasks = 6,
                    .account = "lab",
                    .gpus = {2, 0.0, {512}}};
    const auto members = [](const Run& run) {
        return std::tuple(run.id, run.user, run.job.identity, run.job.partition, run.job.cpus, run.job.array_size,
                          run.job.request, run.job.submitted, run.job.unstated.time, run.granted, run.elapsed, run.peak,
                          run.cpu_time, run.started, run.ended, run.ending, run.attempt, run.nodes, run.tasks,
                          run.account, run.gpus.count, run.gpus.busy, run.gpus.memory);
    };
    const Run second{.id = "1", .user = "ada"};
    RunLog log;
    for (const Run& run : {first, second, first}) log.add(run);
    const auto runs = log.runs_of(0);
    REQUIRE(runs.size() == 2);
    CHECK(members(runs.at(0)) == members(first));
    CHECK(members(runs.at(1)) == members(second));
}

TEST_CASE("a mark keeps the comment's own text, and takes the place of an earlier mark") {
    const std::string marked = with_change_mark("grant 7 [x]", {{Minutes(5), {2048}}});
    CHECK(marked == "grant 7 [x] [sfit-was mem=2G time=5]");
    CHECK(with_change_mark(marked, {{.memory = {100}}, "12"}) == "grant 7 [x] [sfit-was mem=100M job=12]");
    CHECK(change_mark_in(marked).request == Resources{Minutes(5), {2048}});
    CHECK(change_mark_in("mem=1G time=5]").request == Resources{});
}

TEST_CASE("a suggestion is in its owner's form, and holds the largest run of the family") {
    RepeatedJob repeated;
    repeated.job.cpus = 2;
    repeated.job.request.memory = {200};
    repeated.job.memory_per_cpu = true;
    std::vector<Run> runs{repeated.run({Seconds(5), {200}}, Ending::out_of_memory),
                          repeated.run({Seconds(9), {353}}, Ending::completed, Resources{Minutes(600), {800}}, 2)};
    for (int i = 0; i < 8; ++i) runs.push_back(repeated.run({Seconds(9), {150}}));
    CHECK(summarise_usage(runs, shipped_model()).families.at(0).suggestion.at(0) == "--mem-per-cpu=225M");
}

TEST_CASE("each of 50,000 requeues under one id has its number, and a gap starts another job") {
    constexpr int count = 50'000;
    const auto submitted = [](int index) { return Instant(std::chrono::days(20000) + Minutes(index)); };
    Restarts restarts;
    JobRecord attempt;
    attempt.id = "7";
    attempt.state = JobState::requeued;
    for (int index = count - 1; index >= 0; --index) {
        attempt.submitted = attempt.started = submitted(index);
        restarts.note(attempt);
    }
    int right = 0;
    for (int index = 0; index <= count; ++index)
        right += restarts.number_of("7", submitted(index)) == index + 1 ? 1 : 0;
    CHECK(right == count + 1);
    CHECK(restarts.number_of("7", submitted(2 * count)) == 1);
}

} // namespace sfit::test
