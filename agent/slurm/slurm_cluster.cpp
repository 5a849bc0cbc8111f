#include "agent/slurm/slurm_cluster.hpp"

#include "agent/slurm/site_query.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/sbatch_reply.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/job/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <span>

namespace sfit {
namespace {

std::string ask_squeue(const std::string& format) {
    return ask_slurm(
        {"squeue", "--me", "--all", "--array", "--noheader", "--noconvert", "--states=all", "--Format=" + format});
}

/// Those of tasks_past_steps() that exist. Without --array, squeue shows them in their array's range.
std::map<std::string, std::string> tasks_left_out(const Queue& queue) {
    const auto possible = tasks_past_steps(queue);
    if (possible.empty()) return {};
    const std::string ranges =
        ask_slurm({"squeue", "--me", "--all", "--noheader", "--states=all", "--Format=JobArrayID:0"});
    std::map<std::string, std::string> found;
    for (const std::string_view range : split_words(ranges))
        for (const int task : numbers_in_id(range))
            if (const auto own = possible.find(id_with_task(std::string(array_id(range)), task)); own != possible.end())
                found.insert(*own);
    return found;
}

std::string own_user() { return fmt::format("--user={}", getuid()); }

std::string utc_text(Instant instant) { return format_utc(instant, "%FT%T"); }

/// sacct's option for these jobs, once for each call that it takes.
Words job_selections(const Words& ids) {
    constexpr size_t ids_per_call = 10000; // fits the kernel's limit on one argument
    Words options;
    for (size_t i = 0; i < ids.size(); ++i)
        (i % ids_per_call == 0 ? options.emplace_back("--jobs=") : options.back() += ',') += ids[i];
    return options;
}

/// sbatch names the limit that a job would pass on a line before its last.
std::string sbatch_complaint(const CommandResult& result) {
    constexpr size_t most_lines = 3;
    Words lines;
    for (const auto line : split(trim(result.errors).empty() ? result.output : result.errors, '\n'))
        if (!trim(line).empty()) lines.push_back(printable(trim(line).substr(0, 300)));
    if (lines.empty() || result.timed_out) return result.complaint();
    return join({lines.end() - static_cast<std::ptrdiff_t>(std::min(most_lines, lines.size())), lines.end()}, "; ");
}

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

Reply scancel(const Words& options, const Words& ids) {
    return for_each_expression(ids, [&](const std::string& jobs) {
        Words command = options;
        command.insert(command.begin(), "scancel");
        for (const auto id : split(jobs, contains(jobs, "[") ? ' ' : ',')) command.emplace_back(id);
        return command;
    });
}

/// Each cell ends with the separator, so a command line may hold line breaks.
std::vector<Words> ask_allocations(const Words& fields, const Words& selection) {
    Words command{"sacct",
                  "--allocations",
                  "--noheader",
                  "--parsable",
                  fmt::format("--delimiter={}", field_end),
                  own_user(),
                  "--format=" + join(fields, ",")};
    command.insert(command.end(), selection.begin(), selection.end());
    const std::string text = try_slurm(command).value_or("");
    std::vector<Words> rows;
    for (std::string_view rest = text; holds(rest, field_end); take_prefix(rest, "\n"))
        for (Words& row = rows.emplace_back(); row.size() < fields.size();)
            row.emplace_back(take_until(rest, field_end));
    return rows;
}

/// What sacct prints under two lines of heading, without the line break that it adds.
std::string ask_text_of(const std::string& option, const std::string& id) {
    const std::string text = try_slurm({"sacct", option, "--jobs=" + id}).value_or("");
    std::string_view body = text;
    take_until(body, '\n');
    take_until(body, '\n');
    if (body.ends_with("\n\n")) body.remove_suffix(1);
    return std::string(body);
}

/// From the partition, the QOS, the account, the constraints and the requested resources.
JobShape recorded_shape(std::span<const std::string> cells) {
    JobShape shape;
    for (size_t cell = 0; const char* name : {"partition", "qos", "account", "constraint"})
        if (const std::string& value = cells[cell++]; !value.empty())
            shape.options.push_back(fmt::format("--{}={}", name, value));
    const auto count = [&](std::string_view name) { return count_or_none(tres_value(cells[4], name)); };
    shape.cpus = count("cpu");
    shape.nodes = count("node");
    shape.gpus = count("gres/gpu");
    for (std::string_view item : split(cells[4], ',')) {
        if (!take_prefix(item, "gres/gpu:")) continue;
        shape.gpu_type = take_until(item, '=');
        shape.gpus = std::max(shape.gpus, count("gres/gpu:" + shape.gpu_type));
    }
    return shape;
}

bool starts_variable(std::string_view line) {
    const std::string_view name = line.substr(0, line.find('='));
    return !name.empty() && name.size() < line.size() && !is_digit(name[0]) &&
           std::ranges::all_of(name, [](char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '%'; });
}

} // namespace

std::string SlurmCluster::configuration() { return ask_slurm({"scontrol", "show", "config"}); }

std::string SlurmCluster::name() {
    return config_value(try_slurm({"scontrol", "show", "config"}).value_or(""), "ClusterName");
}

Site SlurmCluster::site() { return parse_site(query_site()); }

Queue SlurmCluster::queue() {
    Queue queue = parse_queue(ask_squeue(queue_format()));
    left_out_ = tasks_left_out(queue);
    for (const auto& [id, before] : left_out_) (queue[id] = queue.at(before)).id = id;
    unreadable_in_queue_ = std::ranges::count_if(queue, [](const auto& entry) { return entry.second.unreadable; });
    return queue;
}

std::map<std::string, JobDetails> SlurmCluster::details() {
    auto details = parse_details(ask_squeue(details_format()));
    for (const auto& [id, before] : left_out_)
        if (details.contains(before)) details.try_emplace(id, details.at(before));
    return details;
}

std::vector<JobRecord> SlurmCluster::attempts_of(const Words& job_ids, bool with_sluid) {
    std::vector<JobRecord> records;
    unreadable_in_accounting_ = 0;
    for (const std::string& some_jobs : job_selections(job_ids)) {
        const std::string text = ask_slurm(sacct_command({own_user(), some_jobs}, with_sluid ? "SLUID" : ""));
        SacctReader reader([&](JobRecord&& record) { records.push_back(std::move(record)); });
        for (std::string_view rest = text; !rest.empty();) reader.feed(take_until(rest, '\n'));
        unreadable_in_accounting_ += reader.finish().skipped;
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
            run_slurm(sacct_command({whose, "--starttime=" + utc_text(from), "--endtime=" + utc_text(from + width)},
                                    whose == own_user() ? "" : "Comment"));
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
    const auto send = [&](const JobUpdate& each) {
        return for_each_expression(ids, [&](const std::string& jobs) {
            Words command = each.arguments();
            command.insert(command.begin(), {"scontrol", "update", "JobId=" + jobs});
            return command;
        });
    };
    // Slurm has spread the job's memory over more CPUs. If each then has the size that is now asked for, it sees no
    // change, and adds the CPUs again.
    if (update.cpus && update.memory && update.memory->form == MemoryForm::per_cpu && update.memory->size.count > 1)
        send({.memory = MemoryLimit{MemoryForm::per_cpu, {update.memory->size.count - 1}}});
    return send(update);
}

Reply SlurmCluster::hold(const Words& ids) {
    return for_each_expression(ids, [](const std::string& jobs) { return Words{"scontrol", "uhold", jobs}; });
}

Reply SlurmCluster::release(const Words& ids) {
    return for_each_expression(ids, [](const std::string& jobs) { return Words{"scontrol", "release", jobs}; });
}

Reply SlurmCluster::stop(const Words& ids) { return scancel({"--quiet"}, ids); }

Reply SlurmCluster::kill(const Words& ids) {
    // Without --batch the job would be cancelled, and without --full its script's children would live on.
    return scancel({"--batch", "--full", "--signal=KILL"}, ids);
}

std::map<std::string, Sampled> SlurmCluster::usage_of(const Words& raw_ids) {
    return parse_usage(run_slurm({"sstat", "--allsteps", "--noheader", "--parsable2", "--noconvert",
                                  "--jobs=" + join(raw_ids, ","), "--format=JobID,TRESUsageInTot,TRESUsageOutTot"},
                                 Seconds(10))
                           .output);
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
                    .timeout = Seconds(60)};
    for (const std::string& name : job.withheld)
        if (const auto secret = variable(name.c_str())) command.environment->push_back(name + "=" + *secret);
    Words& words = command.arguments;
    Words options = job.options;
    options.insert(options.end(), overrides.begin(), overrides.end());
    if (!job.script && !job.probe.empty()) options = wrap_with_probe(options, job.probe);
    words.insert(words.end(), options.begin(), options.end());
    const std::string script = path_in(scratch_, ".script-" + random_token());
    if (job.script) {
        replace_file(script, script_with_launcher(*job.script, job.probe, job.guard));
        words.push_back(script);
        words.insert(words.end(), job.script_arguments.begin(), job.script_arguments.end());
    }
    Reply reply;
    try {
        const CommandResult result = run(command);
        const bool is_test = holds(overrides, "--test-only");
        const auto id = is_test && result.succeeded() ? std::optional<std::string>("") : submitted_id(result.output);
        const SbatchFailure failure = result.timed_out || result.status == 0
                                          ? SbatchFailure::unknown
                                          : sbatch_failure(result.status, result.errors);
        reply =
            id ? Reply{Reply::done, *id}
               : Reply{failure == SbatchFailure::refused ? Reply::refused : Reply::unknown, sbatch_complaint(result)};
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

std::map<std::string, RecordedJob> SlurmCluster::recorded(const Words& job_ids) {
    std::map<std::string, RecordedJob> jobs;
    for (const std::string& some_jobs : job_selections(job_ids)) {
        for (const Words& row : ask_allocations({"JobID", "WorkDir", "SubmitLine", "Eligible", "Reason", "Submit",
                                                 "Partition", "QOS", "Account", "Constraints", "ReqTRES"},
                                                {"--duplicates", some_jobs})) {
            const RecordedJob job{row[1], row[2], recorded_shape(std::span(row).subspan(6)),
                                  Instant(Seconds(parse_integer(row[3]).value_or(0))), row[4]};
            // A row that tasks share may still name one that has started since.
            for (const int number : row[1].empty() ? std::vector<int>{} : numbers_in_id(row[0]))
                if (const std::string id = id_with_task(std::string(array_id(row[0])), number);
                    id == row[0] || !jobs.contains(id)) {
                    RecordedJob& latest = jobs[id];
                    latest.shapes[Instant(Seconds(parse_integer(row[5]).value_or(0)))] = job.shape;
                    latest = {job.directory, job.line, job.shape, job.eligible, job.reason, std::move(latest.shapes)};
                }
        }
    }
    return jobs;
}

std::optional<std::string> SlurmCluster::script_of(const std::string& id) {
    std::string text = try_slurm({"scontrol", "write", "batch_script", id, "-"}).value_or("");
    if (!text.starts_with("#!")) text = ask_text_of("--batch-script", id);
    return text.starts_with("#!") ? std::optional(script_without_launcher(text)) : std::nullopt;
}

std::optional<Words> SlurmCluster::environment_of(const std::string& id) {
    const std::string text = ask_text_of("--env-vars", id);
    Words variables;
    bool in_function = false;
    // A value's line breaks are printed as they are.
    for (const std::string_view line : split(trim(text), '\n')) {
        if (!in_function && starts_variable(line))
            variables.emplace_back(line);
        else if (!variables.empty())
            variables.back().append("\n").append(line);
        in_function = line.starts_with("BASH_FUNC_") || (in_function && line != "}");
    }
    return variables.empty() ? std::nullopt : std::optional(std::move(variables));
}

std::string SlurmCluster::owner_of(const std::string& job_id) {
    for (const Words& command :
         {Words{"squeue", "--all", "--noheader", "--states=all", "--format=%F %u", "--jobs=" + job_id},
          Words{"sacct", "--allusers", "--allocations", "--noheader", "--format=JobID%40,User%64",
                "--jobs=" + job_id}}) {
        const std::string text = try_slurm(command).value_or("");
        if (const auto words = split_words(text); words.size() > 1 && words[0].substr(0, words[0].find('_')) == job_id)
            return std::string(words[1]);
    }
    return {};
}

std::map<std::string, std::string> SlurmCluster::unstarted_since(Instant since) {
    std::map<std::string, std::string> jobs;
    for (const Words& row :
         ask_allocations({"JobID", "ElapsedRaw", "SubmitLine"},
                         {"--state=CANCELLED", "--starttime=" + utc_text(since), "--endtime=now+5minutes"}))
        if (row[1] == "0") jobs.emplace(row[0], row[2]);
    return jobs;
}

} // namespace sfit
