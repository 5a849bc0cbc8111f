#include "agent/accounting/task_files.hpp"
#include "agent/report/rule_gatherer.hpp"
#include "policy/base/evidence.hpp"
#include "tests/unit/support.hpp"

namespace sfit::test {
namespace {

Run task_run(double mebibytes, Ending ending = Ending::completed, double granted = 0) {
    return {
        .granted = {.memory = {granted}}, .elapsed = Minutes(30), .peak = {{mebibytes}, {mebibytes}}, .ending = ending};
}

PerResource<RuleLimit> limits_after(size_t count, const Run& run, std::vector<Run> more = {}, const Site& site = {}) {
    more.insert(more.end(), count, run);
    return limits_of({{"align", false, more}}, site).at(0).limits;
}

std::vector<Run> runs_in_trace(const std::string& text) {
    const TemporaryFolder folder;
    replace_file(folder.path + "/trace", text);
    LineReader lines(folder.path + "/trace");
    return read_nextflow_trace(lines, "trace").value();
}

} // namespace

TEST_CASE("The room above a rule's largest peak shrinks as its runs grow in number, but never goes") {
    double last = 2000;
    for (const size_t count : {3U, 10U, 100U, 10000U}) {
        const auto [time, memory] = limits_after(count, task_run(1000));
        CHECK(memory.first < last);
        CHECK(memory.first >= 1100);
        CHECK(time.first >= 3600);
        last = memory.first;
    }
}

TEST_CASE("A rule's limit stops at one that sufficed, unless a true peak was close to that") {
    CHECK(limits_after(3, task_run(800, Ending::completed, 1024)).memory.first == 1024);
    CHECK(limits_after(3, task_run(1020, Ending::completed, 1024)).memory.first > 1120);
    CHECK(limits_after(3, task_run(800, Ending::completed, 9000)).memory.former == 9000);
    Run cached = task_run(1024, Ending::completed, 1024);
    cached.peak.least = {};
    const RuleLimit limit = limits_after(3, cached).memory;
    CHECK(limit.first == 1024);
    CHECK(contains(limit.reason, "page cache"));
}

TEST_CASE("A rule gets no limit that its runs do not show") {
    CHECK(limits_after(2, task_run(1000)).memory.first == 0);
    CHECK(limits_after(2, task_run(1000)).time.first == 0);
    CHECK(limits_after(9, task_run(1000, Ending::failed)).memory.first == 0);
    const auto unknown = limits_after(5, task_run(0, Ending::completed, 4000));
    CHECK(unknown.memory.first == 0);
    CHECK(unknown.memory.reason == "its use is not known for 5 of 5 runs");
    CHECK(unknown.time.first > 0);
    Run spread = task_run(1000);
    spread.nodes = 2;
    CHECK(limits_after(3, spread).memory.first == 0);
    CHECK(limits_after(3, task_run(0.5)).memory.first == 256);
}

TEST_CASE("A rule's killed run is a lower bound") {
    const Run killed = task_run(0, Ending::out_of_memory, 4096);
    CHECK(limits_after(50, task_run(1000), {killed}).memory.first == 8192);
    const double answered = limits_after(50, task_run(1000), {killed, task_run(5000)}).memory.first;
    CHECK((answered > 5500 && answered < 8192));

    Run short_retry = task_run(5000, Ending::completed, 8192);
    short_retry.peak.partial = true;
    CHECK(limits_after(3, killed, {short_retry}).memory.first == 8192);

    Run blind = task_run(0, Ending::out_of_memory);
    Run retry = task_run(5000);
    blind.job.identity.invocation = retry.job.identity.invocation = 7;
    CHECK(limits_after(50, task_run(1000), {blind}).memory.first == 0);
    CHECK(limits_after(50, task_run(1000), {blind, retry}).memory.first == answered);
}

TEST_CASE("A rule's time keeps within its partition's, unless its runs show that they were elsewhere") {
    Site site;
    site.partitions = {{.name = "short", .max_time = Minutes(40)},
                       {.name = "debug", .max_time = Minutes(5)},
                       {.name = "long", .max_time = Minutes(4000)}};
    Run run = task_run(1000);
    CHECK(limits_after(3, run, {}, site).time.ceiling == 4000 * 60);
    run.job.partition = "short";
    CHECK(limits_after(3, run, {}, site).time.first == 40 * 60);
    run.job.partition = "debug";
    CHECK(limits_after(3, run, {}, site).time.first > 3600);
}

TEST_CASE("A trace is read alike in units, raw, and with other fields and separators") {
    const std::string text =
        GENERATE("name\tstatus\trealtime\tpeak_rss\nA:B (x)\tCOMPLETED\t1h 2m 3s\t1.5 GB\n",
                 "process,,exit,realtime,peak_rss\nA:B,,0,3723000,1610612736\n",
                 "name,tag,realtime,peak_rss\nA:B (x,y),x,y,1h 2m 3s,1536 MB\n",
                 "\"name\";\"duration\";\"peak_rss\"\r\n\"A:B (x;\"\"y)\";\"1h 2m 3s\";\"1,5 GB\"\r\n;;\r\n",
                 "hash\tname\tscript\trealtime\tpeak_rss\nab/12\tA:B\t\n  cut -d'\t' x\n  \t1h 2m 3s\t1.5 GB\n",
                 "name\trealtime\tpeak_rss\tscript\nA:B\t1h 2m 3s\t1.5 GB\t\n  sort x\n\n");
    CAPTURE(text);
    const auto runs = runs_in_trace(text);
    REQUIRE(runs.size() == 1);
    CHECK(runs[0].job.identity.name == "A:B");
    CHECK(runs[0].ending == Ending::completed);
    CHECK(runs[0].elapsed == Seconds(3723));
    CHECK(runs[0].peak.total.count == 1536);
}

TEST_CASE("A trace's status and exit tell how a task ended") {
    const auto runs = runs_in_trace("name,status,exit,realtime,peak_rss,memory,time\n"
                                    "A,CACHED,0,350ms,0,-,-\nA,FAILED,137,2.5s,-,2 GB,1h\nA,FAILED,140,59m 30s,-,-,1h\n"
                                    "A,FAILED,-,1d 2h,-,-,-\nA,ABORTED,-,-,-,-,-\n");
    REQUIRE(runs.size() == 5);
    CHECK(evidence_of(runs[0], Resource::time).upper == 1);
    CHECK(!evidence_of(runs[0], Resource::memory).measured);
    CHECK(evidence_of(runs[1], Resource::memory).lower == 2048);
    CHECK(evidence_of(runs[2], Resource::time).lower == 3600);
    CHECK(evidence_of(runs[2], Resource::time).killed);
    CHECK(runs[3].ending == Ending::failed);
    CHECK(runs[3].elapsed == Minutes(26 * 60));
    CHECK(runs[4].ending == Ending::cancelled);
}

TEST_CASE("A trace's figure that is not clear is an error that names its line") {
    const std::string figure = GENERATE("1,234 MB", "1 234", "12 apples", "-5 MB", "1e400", "GB", "nan", "1.2.3 GB");
    CHECK_THROWS_WITH(runs_in_trace("name\tpeak_rss\nA\t1 GB\nA\t" + figure + "\n"),
                      Catch::Contains("trace:3: cannot read peak_rss \"" + figure));
    CHECK_THROWS_WITH(runs_in_trace("name\trealtime\tpeak_rss\nA\t1s"), Catch::Contains("trace:2: the row has 2"));
}

TEST_CASE("A Snakefile tells the rule of a benchmark") {
    const TemporaryFolder folder;
    replace_file(folder.path + "/Snakefile", R"(include: "rules/more.smk"
rule bwa_map:
    benchmark:
        # timed
        repeat("benchmarks/{sample,[a-z]{1,9}}.bwa.benchmark.txt", 3)
rule align:
    benchmark: 'benchmarks/align_{sample}.tsv'
use rule align as align_star with:
    benchmark: "benchmarks/align_star_{sample}.tsv"
)");
    replace_file(folder.path + "/rules/more.smk",
                 "include: '../Snakefile'\r\ncheckpoint sort:\r\n  benchmark: B + 'x'\r\n"
                 "rule index:\r\n  benchmark: f'{B}/index/{{sample}}.tsv'\r\n");
    BenchmarkDirectives directives;
    directives.read_snakefile(folder.path + "/Snakefile");
    CHECK(directives.rules_of("run/benchmarks/liver.bwa.benchmark.txt") == Words{"bwa_map"});
    CHECK(directives.rules_of("benchmarks/align_liver.tsv") == Words{"align"});
    CHECK(directives.rules_of("benchmarks/align_star_liver.tsv") == Words{"align_star"});
    CHECK(directives.rules_of("/index/benchmarks/liver/sort.tsv") == Words{"sort"});
    CHECK(directives.rules_of("benchmarks/sort/index.tsv") == Words{"sort", "index"});
    CHECK(directives.rules_of("benchmarks/resort/liver.tsv").empty());
}

TEST_CASE("Without a Snakefile, only the usual layouts tell the rule") {
    CHECK(rules_by_layout({"/a/benchmarks/align/s1.tsv", "benchmarks/s1.sort.benchmark.txt", "./benchmarks/multiqc.tsv",
                           "benchmarks/align_s1.tsv", "benchmarks/a.b.tsv", "benchmarks/qc/fastqc/a.tsv",
                           "benchmarks/s1/align.tsv", "benchmarks/s2/align.tsv"}) ==
          Words{"align", "sort", "multiqc", "", "", "", "", ""});
}

TEST_CASE("A name stays text in Nextflow's configuration, and selects only itself") {
    const std::string name = GENERATE("a'b", "a\"$x${y}", "a\\", "a\nb", ".*", "!a", "a|b", "*/ #", R"(\u000ax)", " a");
    const std::string config = manager_config(Workflows::nextflow, {{name, false, {{}, {300}}}}, {name});
    const auto selector = Pattern(R"(\n    withName: '((?:\w|\\\\x[0-9a-f]{2})+)' \{\n)").capture(config);
    REQUIRE(selector);
    std::string expression = *selector;
    for (size_t at = 0; (at = expression.find(R"(\\)", at)) != std::string::npos;) expression.erase(at++, 1);
    CHECK(Pattern("^(?:" + expression + ")$").matches(name));
    CHECK(!Pattern("^(?:" + expression + ")$").matches("a"));
    CHECK(!contains(config, R"(\u)"));
    const std::string plain = manager_config(Workflows::nextflow, {{"x", false, {{}, {300}}}}, {"x"});
    CHECK(std::ranges::count(config, '\n') == std::ranges::count(plain, '\n'));
}

TEST_CASE("A process's limit does not pass to a namesake that has none") {
    const std::string config = manager_config(
        Workflows::nextflow, {{"FASTQC", false, {{600}, {300}}}, {"QC:FASTQC", false, {{1200}, {}}}}, {});
    CHECK(!contains(config, "memory = "));
    CHECK(contains(config, "no limit, since it would also hold for QC:FASTQC"));
    CHECK(contains(config, "time = { 10.m * task.attempt }"));
}

} // namespace sfit::test
