#include "agent/accounting/line_reader.hpp"
#include "agent/accounting/saved_log.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "tests/unit/support.hpp"

#include <fmt/core.h>

namespace sfit::test {
namespace {

struct Reading {
    std::string jobs;
    SkippedRows tally;
};

Reading read_log(const std::string& text, bool soft_limits = false) {
    const TemporaryFolder folder;
    replace_file(folder.path + "/log", text);
    Reading reading;
    reading.tally = read_saved_log(folder.path + "/log", soft_limits, [&](JobRecord&& record) {
        const Run run = run_of(record, recorded_ending(record).value_or(Ending::unknown), {});
        reading.jobs +=
            fmt::format("{} {} {} {}s/{}s {}M/{}M at {};", run.id, run.job.identity.name, name_of(run.ending),
                        run.elapsed.count(), run.granted.time.count(), run.peak.total.count, run.granted.memory.count,
                        run.job.submitted.time_since_epoch().count());
    });
    return reading;
}

} // namespace

TEST_CASE("a log reads the same however it was saved") {
    const std::string log =
        GENERATE(as<std::string>{},
                 "JobID|JobName|State|Submit|Elapsed|Timelimit|NCPUS|ReqMem|MaxRSS\n7|map|OUT_OF_MEMORY|1767225600|00:"
                 "01:40|01:00:00|4|4G|\n"
                 "7.batch|batch|OUT_OF_MEMORY|1767225600|00:01:40||4||1.50G\n",
                 "\xef\xbb\xbf[ada@login ~]$ sacct -p -o "
                 "JobID,Elapsed\r\n\r\nmaxrss|REQMEM|jobid|JobName|State|Submit|ElapsedRaw|TimelimitRaw|AllocCPUS|\r\n"
                 "1572864K|1024Mc|7|map|OUT_OF_MEMORY|2026-01-01T00:00:00Z|100|60|4|\r\n\r\n",
                 "My jobs\n\"JobID\";\"JobName\";\"State\";\"Submit\";\"Elapsed\";\"Timelimit\";\"ReqMem\";\"MaxRSS\"\n"
                 "\"7\";\"map\";\"OUT_OF_MEMORY\";\"2026-01-01 "
                 "01:00:00+01:00\";\"0:01:40\";\"1:00:00\";\"4Gn\";\"1610612736\"\n;;;;;;;",
                 "JobID,ReqTRES,AllocTRES,JobName,State,Submit,Elapsed,Timelimit,MaxRSS\r7,cpu=4,mem=4G,cpu=4,mem=4G,"
                 "map,OUT_OF_MEMORY,1767225600,00:01:40,01:00:00,1536M\r",
                 "JobID\tJobName\tState\tSubmit\tElapsed\tTimelimit\tReqMem\tMaxRSS\n7\tmap\tOUT_OF_"
                 "MEMORY\t1767225600\t00:01:40\t01:00:00\t4096M\t1536M\n",
                 "JobID        JobName      State     Submit    Elapsed  Timelimit ReqMem MaxRSS \n"
                 "------------ ------- ---------- ---------- ---------- ---------- ------ ------ \n"
                 "7                map OUT_OF_ME+ 1767225600   00:01:40   01:00:00     4G\n"
                 "7.bat+         batch OUT_OF_ME+ 1767225600   00:01:40                    1536M \n");
    const Reading reading = read_log(log);
    CHECK(reading.jobs == "7 map out_of_memory 100s/3600s 1536M/4096M at 1767225600;");
    CHECK(reading.tally.problems.empty());
}

TEST_CASE("a job's name may hold the delimiter or a line break") {
    CHECK(read_log("JobID|JobName|State|Elapsed\n1|a|b|FAILED|00:01\n2|c\nd|FAILED|00:02\n").jobs ==
          "1 a|b failed 1s/0s 0M/0M at 0;2 c\nd failed 2s/0s 0M/0M at 0;");
}

TEST_CASE("a row that cannot be read is counted and named, and takes its job with it") {
    const Reading reading = read_log("JobID|State|Submit|Elapsed|MaxRSS\n1|FAILED|01/02/2026 "
                                     "10:00|00:01|\n2|FAILED||00:01|\n2.batch|FAILED||00:01|1,5G\n3|FAILED\n");
    CHECK(reading.jobs.empty());
    CHECK(reading.tally.problems ==
          Words{"2: column Submit: \"01/02/2026 10:00\" is not a time such as 2026-01-31T14:05:09",
                "4: column MaxRSS: \"1,5G\" is not a size such as 1.50G",
                "5: the row has fewer than the header's 5 columns"});
}

TEST_CASE("an empty CPU count is not taken for one") {
    const Reading reading =
        read_log("JobID|State|Elapsed|NCPUS|ReqCPUS|ReqMem\n1|FAILED|00:01|||500Mc\n2|FAILED|00:01||4|500Mc\n");
    CHECK(reading.tally.problems == Words{"2: column NCPUS: \"\" is not a whole number"});
    CHECK_THAT(reading.jobs, ContainsSubstring("2000M") && !ContainsSubstring("/500M"));
}

TEST_CASE("a spreadsheet's number for a date is not taken for seconds since 1970") {
    for (const std::string date : {"46095", "46095.41", "20260314"})
        CHECK_THAT(read_log("JobID|Submit|Elapsed\n1|" + date + "|00:01\n").tally.problems.at(0),
                   ContainsSubstring("is not a time"));
}

TEST_CASE("dumps that overlap and are joined give each job once, as it ended") {
    const TemporaryFolder folder;
    replace_file(folder.path + "/log",
                 "JobID|State|Submit|Elapsed\n1|FAILED|1767225600|00:05\n2|RUNNING|1767225660|00:10\n"
                 "submit,jobid,state,elapsed\n1767225600,1,FAILED,00:05\n1767225660,2,COMPLETED,09:00\n");
    const auto runs = read_runs(folder.path + "/log", false);
    CHECK((runs.size() == 2 && runs.at(1).elapsed == Minutes(9)));
}

TEST_CASE("a line past the limit is refused by its number") {
    CHECK_THROWS_WITH(read_log("JobID|Elapsed\n" + std::string(LineReader::longest_line + (1 << 17), 'x')),
                      ContainsSubstring("log:2: the line is longer than"));
}

TEST_CASE("a log without run times is refused, with the command for a good one") {
    CHECK_THROWS_WITH(read_log("JobID|State\n1|FAILED\n"), ContainsSubstring("line 1") &&
                                                               ContainsSubstring("no Elapsed") &&
                                                               ContainsSubstring("sacct -D -P"));
}

TEST_CASE("SWF memory is per processor, and a run at its limit is a timeout unless limits were soft") {
    const std::string log = "; UnixStartTime: 1000\n1 20 5 600 4 -1 2048 4 600 4096 1 7 1 3 1 -1 -1 -1\n";
    CHECK(read_log(log).jobs == "1 3 timeout 600s/600s 8M/16M at 1020;");
    CHECK(read_log(log, true).jobs == "1 3 completed 600s/600s 8M/16M at 1020;");
}

TEST_CASE("a job that never started ran on no node") {
    const auto jobs = read_sacct_text("JobID|State|Elapsed|NodeList\n7|CANCELLED by 1|00:00:00|None assigned\n"
                                      "8|FAILED|00:00:01|n[1-2]\n");
    REQUIRE(jobs.size() == 2);
    CHECK(jobs[0].node_list.empty());
    CHECK(jobs[1].node_list == "n[1-2]");
}

} // namespace sfit::test
