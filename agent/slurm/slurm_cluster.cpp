#include "agent/slurm/slurm_cluster.hpp"

#include "agent/accounting/sacct_reader.hpp"
#include "agent/slurm/site_query.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/slurm_command.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/sbatch_reply.hpp"
#include "policy/slurm/task_set.hpp"

#include <unistd.h>

#include <algorithm>
#include <span>

namespace sfit {
namespace {

// Names and comments may hold any printable character and line breaks, but hardly these two.
constexpr char field_end = '\x1f';
constexpr char row_end = '\x1e';

constexpr std::array queue_fields{"JobArrayID", "JobID",      "State",      "Reason",    "Dependency", "Partition",
                                  "QOS",        "BatchHost",  "Name",       "WorkDir",   "Comment",    "RestartCnt",
                                  "exit_code",  "Requeue",    "SubmitTime", "StartTime", "EndTime",    "TimeLimit",
                                  "MinMemory",  "tres-alloc", "NumCPUs",    "NumNodes",  "Account",    "MinCPUs"};

/// Up to 22.05 squeue prints the status as wait() gives it, and since then as CODE:SIGNAL.
int wait_status_of(std::string_view text) {
    const bool split_up = contains(text, ":");
    const auto first = parse_integer(take_until(text, ':')).value_or(0);
    return static_cast<int>(split_up ? (first & 0xff) << 8 | (parse_integer(text).value_or(0) & 0x7f) : first & 0xffff);
}

QueuedJob parse_queued(std::string_view row) {
    const auto text = [&] { return std::string(take_until(row, field_end)); };
    const auto name = [&] {
        const std::string value = text();
        return value == "(null)" ? "" : value;
    };
    const auto number = [&] { return parse_integer(text()).value_or(0); };
    // A pending job may have a range.
    const auto count = [&] {
        const std::string range = text();
        return static_cast<int>(
            std::clamp<std::int64_t>(parse_integer(range.substr(0, range.find('-'))).value_or(1), 1, 1 << 24));
    };
    const auto instant = [&] { return Instant(Seconds(number())); };
    const auto size = [](std::string_view value) { return parse_size(value, {1}).value_or(Mebibytes{}); };
    return {.id = text(),
            .raw_id = text(),
            .state = job_state_named(text()),
            .reason = text(),
            .dependency = text(),
            .partition = text(),
            .qos = name(),
            .host = text(),
            .name = text(),
            .directory = text(),
            .comment = text(),
            .restarts = static_cast<int>(number()),
            .wait_status = wait_status_of(text()),
            .requeueable = number() != 0,
            .submitted = instant(),
            .started = instant(),
            .ended = instant(),
            .time_limit = parse_duration(text()).value_or(Seconds(0)),
            .memory = size(text()),
            .total_memory = size(tres_value(text(), "mem")),
            .cpus = count(),
            .nodes = count(),
            .account = name(),
            .node_cpus = count()};
}

Words sacct_command(const Words& selection, bool with_sluid = false) {
    Words command{"sacct",
                  "--duplicates",
                  "--parsable2",
                  "--noconvert",
                  fmt::format("--delimiter={}", field_end),
                  fmt::format("--format={}{}", with_sluid ? "SLUID," : "", sacct_fields)};
    command.insert(command.end(), selection.begin(), selection.end());
    return command;
}

std::string own_user() { return fmt::format("--user={}", getuid()); }

std::string utc_text(Instant instant) { return format_utc(instant, "%FT%T"); }

/// Runs one command for each id expression; one refusal stands for all.
Reply for_each_expression(const Words& ids, const std::function<Words(const std::string&)>& command) {
    Reply reply;
    for (const std::string& expression : id_expressions(ids)) {
        const Words words = command(expression);
        const CommandResult result = run_slurm(words);
        if (result.succeeded()) continue;
        if (result.timed_out || result.status > 128 || lost_contact(result.errors))
            throw NoAnswer("{} failed: {}", words[0], result.complaint());
        reply = {Reply::refused, result.complaint()};
    }
    return reply;
}

} // namespace

Site SlurmCluster::site() { return parse_site(query_site()); }

std::string queue_format() {
    Words format;
    for (const char* field : queue_fields) format.push_back(fmt::format("{}:0{}", field, field_end));
    return join(format, ",") + row_end;
}

Queue parse_queue(std::string_view text) {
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

Queue SlurmCluster::queue() {
    return parse_queue(ask_slurm({"squeue", "--me", "--all", "--array", "--noheader", "--noconvert", "--states=all",
                                  "--Format=" + queue_format()}));
}

std::vector<JobRecord> SlurmCluster::attempts_of(const Words& job_ids, bool with_sluid) {
    constexpr size_t ids_per_call = 10000; // fits the kernel's limit on one argument
    std::vector<JobRecord> records;
    for (size_t first = 0; first < job_ids.size(); first += ids_per_call) {
        const auto ids = std::span(job_ids).subspan(first, std::min(ids_per_call, job_ids.size() - first));
        const Words selection{own_user(), "--jobs=" + join({ids.begin(), ids.end()}, ",")};
        for (JobRecord& record : read_sacct_text(ask_slurm(sacct_command(selection, with_sluid))))
            records.push_back(std::move(record));
    }
    std::ranges::stable_sort(records, {}, &JobRecord::submitted);
    return records;
}

std::vector<JobRecord> SlurmCluster::ask_in_windows(const std::string& whose, Instant from, Instant until) {
    constexpr Seconds narrowest = Minutes(1);
    std::vector<JobRecord> records;
    std::map<std::tuple<std::string, Instant, Instant>, size_t> places; // a long job is in several windows
    while (from < until) {
        const Seconds width = std::min(widest_query_, until - from);
        const CommandResult result =
            run_slurm(sacct_command({whose, "--starttime=" + utc_text(from), "--endtime=" + utc_text(from + width)}));
        if (contains(result.errors, "Too wide of a date range") && width > narrowest) {
            widest_query_ = width / 2;
            continue;
        }
        if (!result.succeeded()) throw NoAnswer("sacct failed: {}", result.complaint());
        for (JobRecord& record : read_sacct_text(result.output)) {
            const auto [place, is_new] =
                places.try_emplace({record.id, record.submitted, record.started}, records.size());
            if (is_new) records.emplace_back();
            records[place->second] = std::move(record);
        }
        from += width;
    }
    std::ranges::stable_sort(records, {}, &JobRecord::submitted);
    return records;
}

std::vector<JobRecord> SlurmCluster::attempts_between(Instant from, Instant until) {
    return ask_in_windows(own_user(), from, until);
}

Reply SlurmCluster::requeue(const Words& ids, bool hold) {
    return for_each_expression(ids, [&](const std::string& jobs) {
        return Words{"scontrol", hold ? "requeuehold" : "requeue", jobs};
    });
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
        const CommandResult result = run(command);
        const auto id = submitted_id(result.output);
        const SbatchFailure failure = result.timed_out || result.status == 0
                                          ? SbatchFailure::unknown
                                          : sbatch_failure(result.status, result.errors);
        reply = id ? Reply{Reply::done, *id}
                   : Reply{failure == SbatchFailure::refused ? Reply::refused : Reply::unknown, result.complaint()};
        if (!id && failure == SbatchFailure::unclear && marked_job(queue(), mark_in(join(overrides, " "))) == nullptr)
            reply.kind = Reply::refused;
    } catch (const NoAnswer&) {
        // The queue could not tell either, so the outcome stays unknown.
    } catch (const Error& error) {
        reply = {Reply::refused, error.what()};
    }
    remove_file(script);
    return reply;
}

Instant SlurmCluster::now() { return sfit::now(); }

} // namespace sfit
