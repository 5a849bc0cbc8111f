#include "agent/accounting/saved_log.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "policy/sizing/request_bounds.hpp"
#include "tests/unit/support.hpp"

#include <fmt/core.h>

namespace sfit::test {
namespace {

constexpr MemoryAccounting with_page_cache{.page_cache = true};
constexpr MemoryAccounting without_page_cache{.page_cache = false};

/// A completed job of twenty minutes with 32G on each node. A step is NAME|STATE|NODES|TASKS|MAXRSS|TOTAL.
Run run_with(const Words& steps, const MemoryAccounting& accounting, int nodes = 1) {
    const std::string times = "1767225600|1767226800|00:20:00";
    std::string text =
        fmt::format("Start|End|Elapsed|Timelimit|ReqMem|JobID|State|NNodes|NTasks|MaxRSS|TRESUsageInTot\n"
                    "{}|10:00:00|{}G|7|COMPLETED|{}|||\n",
                    times, 32 * nodes, nodes);
    for (const std::string& step : steps) text += fmt::format("{}|||7.{}\n", times, step);
    const JobRecord record = read_sacct_text(text).at(0);
    return run_of(record, ending_of(record, accounting), accounting);
}

Evidence memory_of(const Run& run) { return evidence_of(run, Resource::memory); }

/// The memory of the next job, after eight that took turns at being these runs.
Mebibytes memory_after(const std::vector<Run>& runs, Mode mode) {
    RepeatedJob repeated;
    repeated.job.request = runs[0].granted;
    for (size_t number = 0; number < 8; ++number) repeated.add(runs[number % runs.size()]);
    return repeated.size(mode).limits.memory;
}

} // namespace

TEST_CASE("each ending bounds the need for memory") {
    const auto bounds = [](const Peak& peak, Ending ending) {
        const Evidence need = memory_of({.granted = {Minutes(10), {100}}, .peak = peak, .ending = ending});
        return fmt::format("{} to {}{}", need.lower, need.upper, need.killed ? ", killed" : "");
    };
    CHECK(bounds({{60}, {60}}, Ending::completed) == "60 to 60");
    CHECK(bounds({{60}, {}}, Ending::completed) == "0 to 60");
    CHECK(bounds({}, Ending::completed) == "0 to 100");
    CHECK(bounds({{60}, {60}, true}, Ending::completed) == "60 to 100");
    CHECK(bounds({{190}, {}}, Ending::completed) == "0 to 100");
    CHECK(bounds({{60}, {60}}, Ending::failed) == "60 to inf");
    CHECK(bounds({{60}, {}}, Ending::timeout) == "0 to inf");
    CHECK(bounds({{20}, {20}}, Ending::out_of_memory) == "100 to inf, killed");
}

TEST_CASE("peaks that fill the limit in two steps, or two tasks, neither raise nor cut") {
    const Words steps = GENERATE(Words{"batch|COMPLETED|1|1|32600M|mem=32600M", "0|COMPLETED|1|1|32590M|mem=32590M"},
                                 Words{"batch|COMPLETED|1|1|9M|mem=9M", "0|COMPLETED|1|2|32000M|mem=63000M"},
                                 Words{"batch|COMPLETED|1|1|20G|mem=20G", "0|COMPLETED|1|1|20G|mem=20G"});
    const Run run = run_with(steps, GENERATE(with_page_cache, without_page_cache));
    CHECK(memory_after({run}, GENERATE(Mode::protect, Mode::fit)) == Mebibytes{32768});
}

TEST_CASE("a limit that page cache ratcheted comes back to the request") {
    RepeatedJob repeated;
    repeated.job.request = {Minutes(20), {100}};
    for (const JobRecord& record :
         read_sacct_text(source_file("tests/data/captures/cgroup-cache-in-two-steps.sacct"))) {
        repeated.add(run_of(record, Ending::completed, with_page_cache));
        CHECK(repeated.size().limits == repeated.job.request);
    }
    CHECK(repeated.history.jobs().size() == 4);
}

TEST_CASE("the fullest node holds the largest task and the mean of the rest") {
    const Run run = run_with({"batch|COMPLETED|1|1|10M|mem=10M", "0|COMPLETED|4|64|6144M|mem=70656M"},
                             GENERATE(with_page_cache, without_page_cache), 4);
    CHECK(memory_of(run).upper == 4 * (10 + 6144 + 15 * 1024));
    CHECK(memory_after({run}, Mode::protect) == run.granted.memory);
}

TEST_CASE("runs at their limit keep the runs between them from earning a cut") {
    const MemoryAccounting accounting = GENERATE(with_page_cache, without_page_cache);
    const Run small = run_with({"batch|COMPLETED|1|1|6000M|mem=6000M"}, accounting);
    const Run full = run_with({"batch|COMPLETED|1|1|32700M|mem=32700M"}, accounting);
    CHECK(memory_after({small}, Mode::fit) < small.granted.memory);
    CHECK(memory_after({full, small}, Mode::fit) == small.granted.memory);
    CHECK(memory_after({small, full}, Mode::fit) == small.granted.memory);
}

TEST_CASE("a step killed for memory in a completed job raises the next job") {
    const Run run = run_with({"batch|COMPLETED|1|1|12M|", "0|OUT_OF_MEMORY|1|1|6000M|"}, with_page_cache);
    CHECK(run.ending == Ending::out_of_memory);
    CHECK(memory_after({run}, GENERATE(Mode::protect, Mode::fit)) > run.granted.memory);
}

TEST_CASE("one task's peak among an unknown number is no ground for a cut") {
    const TemporaryFolder folder;
    replace_file(folder.path + "/log", "JobID|State|Elapsed|Timelimit|ReqMem|NCPUS|MaxRSS\n"
                                       "7|COMPLETED|00:20:00|10:00:00|32G|8|\n"
                                       "7.batch|COMPLETED|00:20:00|||8|12M\n7.0|COMPLETED|00:20:00|||8|3500M\n");
    CHECK(memory_after(read_jobs(folder.path + "/log", false), Mode::fit) == Mebibytes{32768});
}

TEST_CASE("a completed job that shows more than it was granted needed no more, unless limits are soft") {
    const Words steps{"batch|COMPLETED|1|1|50G|mem=50G"};
    const Run run = run_with(steps, GENERATE(with_page_cache, without_page_cache));
    CHECK(memory_after({run}, Mode::protect) == run.granted.memory);
    CHECK(outcome_as_requested(run) == JobOutcome::completes);
    CHECK(memory_after({run_with(steps, {.soft_limits = true})}, Mode::protect) > Mebibytes{51200});
}

TEST_CASE("a rescued job on a site that counts page cache settles at a limit that worked") {
    RepeatedJob repeated;
    repeated.page_cache = true;
    repeated.run({Minutes(5), {8000}}, Ending::out_of_memory);
    const Resources first = repeated.size().limits;
    CHECK(first.memory > repeated.job.request.memory);
    for (int run = 0; run < 12; ++run) {
        const Resources limits = repeated.size().limits;
        CHECK(limits.memory == first.memory);
        repeated.run({Minutes(20), limits.memory}, Ending::completed, limits);
    }
}

TEST_CASE("a size that a command states is found, for each thread or in all") {
    const std::string command =
        GENERATE("printf '%s\\n' %MEM=48GB | g16", "echo %mem=6144MW", "echo '%maxcore 6144' > a.inp; orca a.inp",
                 "samtools sort -@ 8 -m 6G -o b.bam a.bam", "spades.py --memory 48 -o out", "sort -S 48G big",
                 "spark-submit --driver-memory=48g a.py", "java -Xms1g -Xmx48G", "tool --max-mem \"48 GiB\"",
                 "STAR --limitBAMsortRAM 51539607552", "node --max-old-space-size=49152 a.js", "MEMORY=48g; run");
    INFO(command);
    CHECK(stated_memory(command, 8, {65536}).value_or(Mebibytes{}) >= Mebibytes{49152});
}

TEST_CASE("other numbers are not sizes, and a size in a variable is unknown") {
    CHECK(stated_memory("python3 train.py --epochs 40 --seed 7 hg38.fa run2g.txt", 8, {65536}) == Mebibytes{});
    CHECK_FALSE(stated_memory("java -Xmx${HEAP}g", 1, {65536}));
    CHECK_FALSE(stated_memory("spades.py --memory $GB", 1, {65536}));
}

} // namespace sfit::test
