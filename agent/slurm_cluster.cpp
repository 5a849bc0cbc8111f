#include "agent/slurm_cluster.hpp"

#include "agent/sacct_reader.hpp"
#include "agent/site_query.hpp"
#include "agent/slurm_command.hpp"
#include "common/error.hpp"
#include "common/files.hpp"
#include "common/sbatch_reply.hpp"
#include "common/system.hpp"
#include "policy/task_set.hpp"

#include <unistd.h>

#include <algorithm>

#include <span>

namespace sfit {
namespace {

// Names and comments may hold any printable character and line breaks, but hardly these two.
constexpr char field_end = '\x1f';
constexpr char row_end = '\x1e';

constexpr std::array queue_fields{"JobArrayID", "JobID",      "State",     "Reason",   "Dependency",
                                  "Partition",  "QOS",        "BatchHost", "Name",     "WorkDir",
                                  "Comment",    "RestartCnt", "exit_code", "Requeue",  "SubmitTime",
                                  "StartTime",  "EndTime",    "TimeLimit", "MinMemory"};

QueuedJob parse_queued(std::string_view row) {
    const auto text = [&] { return std::string(take_until(row, field_end)); };
    const auto number = [&] { return parse_integer(text()).value_or(0); };
    const auto instant = [&] { return Instant(Seconds(number())); };
    return {text(),
            text(),
            text(),
            text(),
            text(),
            text(),
            text(),
            text(),
            text(),
            text(),
            text(),
            static_cast<int>(number()),
            static_cast<int>(number()),
            number() != 0,
            instant(),
            instant(),
            instant(),
            parse_duration(text()).value_or(Seconds(0)),
            parse_size(text(), {1}).value_or(Mebibytes{})};
}

std::vector<JobRecord> ask_sacct(const Words& selection) {
    Words command{"sacct",
                  "--duplicates",
                  "--parsable2",
                  "--noconvert",
                  fmt::format("--delimiter={}", field_end),

                  fmt::format("--format={}", sacct_fields)};
    command.insert(command.end(), selection.begin(), selection.end());
    auto records = read_sacct_text(ask_slurm(command));
    std::stable_sort(records.begin(), records.end(),
                     [](const auto& a, const auto& b) { return a.submitted < b.submitted; });
    return records;
}

std::string own_user() { return fmt::format("--user={}", getuid()); }

std::string utc_text(Instant instant) { return format_utc(instant, "%FT%T"); }

/// Runs one command for each id expression; the least certain reply stands for all.
Reply for_each_expression(const Words& ids, const std::function<Words(const std::string&)>& command) {
    Reply reply;
    for (const std::string& expression : id_expressions(ids)) {
        const Outcome outcome = run_slurm(command(expression));
        if (outcome.succeeded()) continue;
        if (outcome.timed_out || outcome.status > 128 || suggests_lost_contact(outcome.errors))
            return {Reply::unknown, outcome.complaint()};
        reply = {Reply::refused, outcome.complaint()};
    }
    return reply;
}

} // namespace

Words JobUpdate::arguments() const {
    Words words;
    if (partition) words.push_back("Partition=" + *partition);
    if (memory)
        words.push_back(fmt::format("MinMemory{}={:.0f}", memory->form == MemoryForm::per_cpu ? "CPU" : "Node",
                                    memory->size.count));
    if (time) words.push_back("TimeLimit=" + format_duration(*time));
    if (dependency) words.push_back("Dependency=" + *dependency);
    // An attempt that starts in the second in which the last one ended has its credential revoked.
    if (start_soon) words.emplace_back("StartTime=now+2");
    return words;
}

Site SlurmCluster::site() { return parse_site(query_site()); }

Queue SlurmCluster::queue() {
    Words format;
    for (const char* field : queue_fields) format.push_back(fmt::format("{}:0{}", field, field_end));
    const std::string text = ask_slurm({"squeue", "--me", "--all", "--array", "--noheader", "--noconvert",
                                        "--states=all", "--Format=" + join(format, ",") + row_end});
    Queue queue;
    for (std::string_view rest = text; !trim(rest).empty();) {
        const std::string_view row = take_until(rest, row_end);
        // To the agent a missing job has ended, so half a listing is worse than none.
        if (static_cast<size_t>(std::count(row.begin(), row.end(), field_end)) != queue_fields.size())
            throw NoAnswer("cannot read squeue's output: {}", printable(row.substr(0, 200)));
        QueuedJob job = parse_queued(trim(row));
        queue.emplace(job.id, std::move(job));
    }
    return queue;
}

std::vector<JobRecord> SlurmCluster::attempts_of(const Words& job_ids) {
    constexpr size_t ids_per_call = 10000; // fits the kernel's limit on one argument
    std::vector<JobRecord> records;
    for (size_t first = 0; first < job_ids.size(); first += ids_per_call) {
        const auto ids = std::span(job_ids).subspan(first, std::min(ids_per_call, job_ids.size() - first));
        auto more = ask_sacct({own_user(), "--jobs=" + join({ids.begin(), ids.end()}, ",")});
        records.insert(records.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
    }
    return records;
}

std::vector<JobRecord> SlurmCluster::attempts_between(Instant from, Instant until) {
    return ask_sacct({own_user(), "--starttime=" + utc_text(from), "--endtime=" + utc_text(until)});
}

std::vector<JobRecord> everyones_attempts_between(Instant from, Instant until) {
    return ask_sacct({"--allusers", "--starttime=" + utc_text(from), "--endtime=" + utc_text(until)});
}

Reply SlurmCluster::requeue(const Words& ids) {
    return for_each_expression(ids, [](const std::string& jobs) { return Words{"scontrol", "requeue", jobs}; });
}

Reply SlurmCluster::update(const Words& ids, const JobUpdate& update) {
    return for_each_expression(ids, [&](const std::string& jobs) {
        Words command = update.arguments();
        command.insert(command.begin(), {"scontrol", "update", "JobId=" + jobs});
        return command;
    });
}

Reply SlurmCluster::release(const Words& ids) {
    return for_each_expression(ids, [](const std::string& jobs) { return Words{"scontrol", "release", jobs}; });
}

Reply SlurmCluster::cancel(const Words& ids) {
    return for_each_expression(ids, [](const std::string& jobs) {
        // The filter spares a job that has just started. With it, though, naming some of an array's
        // pending tasks cancels them all.
        if (contains(jobs, "[")) return Words{"scancel", "--quiet", jobs};
        Words command{"scancel", "--quiet", "--state=PENDING"};
        for (const auto id : split(jobs, ',')) command.emplace_back(id);
        return command;
    });
}

Reply SlurmCluster::submit(const SavedJob& job, const Words& overrides) {
    Command command{.arguments = {job.sbatch},
                    .environment = job.environment,
                    .directory = job.directory,
                    .umask = job.umask,
                    .timeout = Seconds(300)};
    for (const std::string& name : job.withheld)
        if (const auto secret = variable(name.c_str())) command.environment->push_back(name + "=" + *secret);
    Words& words = command.arguments;
    words.insert(words.end(), job.options.begin(), job.options.end());
    words.insert(words.end(), overrides.begin(), overrides.end());
    const std::string script = path_in(scratch_, ".script-" + random_token());
    if (job.script) {
        replace_file(script, *job.script);
        words.push_back(script);
        words.insert(words.end(), job.script_arguments.begin(), job.script_arguments.end());
    }
    Reply reply;
    try {
        const Outcome outcome = run(command);
        if (const auto id = submitted_id(outcome.output))
            reply = {Reply::done, *id};
        else
            reply = {!outcome.timed_out && outcome.status != 0 && definitely_refused(outcome.errors, false)
                         ? Reply::refused
                         : Reply::unknown,
                     outcome.complaint()};
    } catch (const Error& error) {
        reply = {Reply::refused, error.what()};
    }
    remove_file(script);
    return reply;
}

Instant SlurmCluster::now() { return sfit::now(); }

} // namespace sfit
