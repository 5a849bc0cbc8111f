#include "agent/status/verdict.hpp"
#include "policy/ending/job_logs.hpp"
#include "policy/slurm/gres.hpp"
#include "tests/unit/support.hpp"
#include "tests/unit/world.hpp"
#include "wrapper/plan/notes.hpp"

namespace sfit::test {
namespace {

const Site& two_node_site() {
    static const Site site{
        .cluster = "c",
        .partitions = {{.name = "short",
                        .is_default = true,
                        .max_time = Minutes(60),
                        .node_mebibytes = {1000},
                        .node_cpus = 4,
                        .nodes = "n[1-2]"},
                       {.name = "long", .node_mebibytes = {1000}, .node_cpus = 4, .nodes = "n[1-2]"}},
        .qos = {{"normal", {{Limit::Kind::per_user, Limit::Tres::gpu, 2}}}},
        .limits_known = true};
    return site;
}

std::string unmet_by(const Placement& placement, Resources limits, MemoryForm form = MemoryForm::per_node,
                     bool may_spread = true) {
    const auto unmet = unmet_request(two_node_site(), {placement, form, limits, 1, limits.memory}, may_spread);
    return unmet ? describe(*unmet) : "";
}

JobRecord recorded(const std::string& id, JobState state, const std::string& name = "map", int minute = 0) {
    JobRecord record;
    record.id = id;
    record.name = name;
    record.state = state;
    record.submitted = record.started = record.ended = Instant(std::chrono::days(20000) + Minutes(minute));
    return record;
}

Verdict verdict_on_reason(const std::string& reason, const std::string& partition = "short") {
    const std::optional<Queue> queue = Queue{
        {"5",
         {.id = "5", .state = JobState::pending, .reason = reason, .partition = partition, .time_limit = Minutes(90)}}};
    const auto jobs = recent_jobs(queue, {}, {}, two_node_site());
    return verdict_on(jobs.at(0), jobs[0].tasks.at(0), jobs);
}

} // namespace

TEST_CASE("times are written as people write them") {
    CHECK(format_time(Seconds(45)) == "45 s");
    CHECK(format_time(Seconds(320)) == "5 min 20 s");
    CHECK(format_time(Minutes(150)) == "2 h 30 min");
    CHECK(format_time(std::chrono::hours(75)) == "3 days 3 h");
}

TEST_CASE("a request is called unmet only if no partition of its list could ever meet it") {
    CHECK(unmet_by({}, {Minutes(61)}) == "it asks for 1 h 1 min, and may have at most 1 h");
    CHECK(unmet_by({.partitions = "short,long"}, {Minutes(61)}).empty());
    CHECK(unmet_by({.partitions = "unknown"}, {Minutes(61)}).empty());
    CHECK(unmet_by({}, {.memory = {1001}}) == "it asks for 1001M of memory, and may have at most 1000M");
    CHECK(unmet_by({.cpus = 8}, {.memory = {2000}}, MemoryForm::per_cpu).empty());
    CHECK(unmet_by({.cpus = 2}, {.memory = {2000}}, MemoryForm::per_cpu).empty());
    CHECK(unmet_by({.cpus = 8}, {}, MemoryForm::per_node, false) == "it asks for 8 CPUs, and may have at most 4 CPUs");
    CHECK(unmet_by({.cpus = 5, .cpus_per_task = 5}, {}) == "it asks for 5 CPUs, and may have at most 4 CPUs");
    CHECK(unmet_by({.cpus = 3, .nodes = 3}, {}) == "it asks for 3 nodes, and may have at most 2 nodes");
    CHECK(unmet_by({.gpus = 4}, {}) == "it asks for 4 GPUs, and may have at most 2 GPUs");
}

TEST_CASE("Slurm's reason decides whether a pending job can start, and the limits add the figures") {
    CHECK(verdict_on_reason("Priority").outlook == "It can start when its turn comes.");
    CHECK(verdict_on_reason("PartitionTimeLimit").command == "scontrol update JobId=5 TimeLimit=60");
    CHECK(verdict_on_reason("QOSMaxCpuPerJobLimit", "long").text ==
          "can never start: it asks for more than one job may have");
    CHECK(verdict_on_reason("QOSMaxCpuPerJobLimit", "long,short").outlook == "It cannot start until that changes.");
    CHECK(
        verdict_on_reason("QOSGrpCpuLimit", "long").text.starts_with("is waiting, since you or your group are using"));
    CHECK(verdict_on_reason("JobHeldUser").command.starts_with("scontrol release"));
}

TEST_CASE("a watch stands for its retries, an array is one job, and a reused id is the later job's") {
    Watch watch{.record = {.job_id = "1",
                           .job = {.identity = {"map"}, .submitted = recorded("", {}).submitted},
                           .watched = true}};
    watch.tasks = {{.slurm_id = "3", .phase = Completed{}, .attempt = 3, .replaced = {{"2"}}}};
    const std::vector<Watch> watches{watch};
    const std::vector attempts{recorded("1", JobState::out_of_memory),
                               recorded("2", JobState::out_of_memory),
                               recorded("3", JobState::completed),
                               recorded("4_0", JobState::out_of_memory),
                               recorded("4_1", JobState::completed),
                               recorded("4_[1-3]", JobState::cancelled),
                               recorded("6", JobState::failed, "old"),
                               recorded("6", JobState::completed, "new", 60),
                               recorded("7", JobState::failed, "sfit-sentinel")};
    auto jobs = recent_jobs(Queue{}, attempts, watches, {});
    Words lines;
    for (const RecentJob& job : jobs) lines.push_back(job.id + " " + job.name + ": " + format_counts({&job}));
    CHECK(lines == Words{"1 map: 1 completed", "4 map: 1 failed, 2 cancelled, 1 completed", "6 new: 1 completed"});
    // Of the whole array, the command would run the cancelled tasks too.
    CHECK(task_groups(jobs[1], jobs)[0].command(jobs[1]).empty());
    jobs[1].tasks[0].next.options = Words{};
    CHECK(task_groups(jobs[1], jobs)[0].command(jobs[1]) == "sfit retry 4_0");
}

TEST_CASE("a child cannot start once a task that it waits for has failed, though Slurm has yet to say so") {
    const auto child_of = [](const std::string& dependency) {
        const std::optional<Queue> queue =
            Queue{{"4_1", {.id = "4_1", .state = JobState::running, .name = "map"}},
                  {"5", {.id = "5", .state = JobState::pending, .reason = "Dependency", .dependency = dependency}}};
        const std::vector attempts{recorded("4_0", JobState::out_of_memory)};
        const auto jobs = recent_jobs(queue, attempts, {}, {});
        const RecentJob& child = *std::ranges::find(jobs, "5", &RecentJob::id);
        return verdict_on(child, child.tasks[0], jobs).text;
    };
    CHECK(child_of("afterok:4_*(unfulfilled)") ==
          "cannot start, since it depends on task 0 of job 4 (map), which did not succeed");
    for (const char* other : {"afterok:4_1(unfulfilled)", "afterany:4_*(unfulfilled)"})
        CHECK(child_of(other) == "is waiting for job 4 (map)");
    CHECK(child_of("afterok:4_*(unfulfilled)?afterok:3(unfulfilled)") == "is waiting for job 4 (map) and others");
}

TEST_CASE("a job's GPUs are counted wherever they stand among its resources") {
    for (const char* list : {"gpu:2,lscratch:100", "lscratch:100,gpu:a100:2", "gpu:a100,gpu:1g.5gb:1"})
        CHECK(count_in(list, {"gpu"}) == 2);
}

TEST_CASE("every form of an id that is printed can be read") {
    for (const char* text : {"123", "123_4", "123_[4-7,9]", "123+1"}) CHECK(parse_job_id(text).value().text() == text);
    CHECK(parse_job_id("007_[2-3%1]").value().text() == "7_[2-3]");
    for (const char* text : {"", "align", "12x", "_4", "123_", "123_x", "123+", "123_[7-4]", "12345678901"})
        CHECK_FALSE(parse_job_id(text));
}

TEST_CASE("the lines of a log that matter are its errors and its end") {
    CHECK(shipped_signatures().read({"start\nERROR: no index\nstep 1\nstep 2\n10%\r90%\n\nstep 4\r\nbye\n"}).lines ==
          Words{"ERROR: no index", "90%", "step 4", "bye"});
}

} // namespace sfit::test
