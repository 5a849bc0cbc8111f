#include "agent/watch/logs.hpp"

#include "agent/watch/refusals.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"
#include <filesystem>

namespace sfit {
namespace {

/// Stands for %N, which is the node's host name, and so need not be its name in Slurm.
constexpr char any_host = '\0';

PatternValues values_of(const StoppedTask& stopped) {
    const JobRecord& attempt = *stopped.attempt;
    const StepRecord* batch = attempt.batch_step();
    return {attempt.id,
            attempt.raw_id,
            stopped.ref.watch->record.job.identity.name,
            attempt.user,
            batch != nullptr ? batch->node_list : attempt.node_list,
            attempt.restarts,
            attempt.sluid};
}

bool is_named_by_job(const std::string& pattern, const Task& task) {
    return has_mark(pattern, "jJS") || (has_mark(pattern, "A") && (task.number < 0 || has_mark(pattern, "a")));
}

/// The part of the file's tail that was written after the task's last attempt ended.
std::optional<std::string> written_since(const Task& task, const std::string& path, const LogFile& file) {
    const auto index = static_cast<size_t>(std::ranges::find(task.logs.paths, path) - task.logs.paths.begin());
    const std::int64_t before = index < task.logs.sizes.size() ? task.logs.sizes[index] : 0;
    if (!file.tail || before > file.size) return file.tail;
    return file.tail->substr(file.tail->size() - std::min(file.tail->size(), static_cast<size_t>(file.size - before)));
}

/// Those that squeue has printed, as far as they differ from the `recorded` ones.
LogPatterns patterns_for(const LogPatterns& printed, const LogPatterns& recorded, bool names_output,
                         const std::string& directory, const PatternValues& values) {
    if (printed.output.empty()) return recorded;
    // Where a job names no log, squeue prints a name with the wrong number for an array's task.
    const std::string usual = path_in(directory, fmt::format("slurm-{}.out", values.raw_id));
    const auto chosen = [&](const std::string& other, const std::string& own) {
        const bool is_own = (other == usual && !names_output) ||
                            log_paths({other}, directory, values) == log_paths({own}, directory, values);
        return is_own ? own : other;
    };
    const auto& [output, error] = printed;
    return {chosen(output, recorded.output), error == output || error.empty() ? "" : chosen(error, recorded.error)};
}

} // namespace

Words logs_in_queue(const QueuedJob& job, const JobDetails& details) {
    const PatternValues values{job.id, job.raw_id, job.name, user_name(), job.host};
    const LogPatterns usual{task_index(job.id) ? "slurm-%A_%a.out" : "slurm-%j.out"};
    return log_paths(patterns_for(details.logs, usual, false, job.directory, values), job.directory, values);
}

LogFinder::LogFinder(WatchedJobs& jobs, Cluster& cluster, const Site& site, bool ask) : site_(site) {
    if (ask) details_ = cluster.details();
    const Queue& queue = jobs.queue;
    const std::string user = user_name();
    for (const auto [watch, task] : jobs.tasks_in<Watching, Requeueing, Replacing, Resubmitting, Releasing>()) {
        const SubmissionRecord& record = watch->record;
        const PatternValues values{task->slurm_id, task->slurm_id, record.job.identity.name, user};
        for (std::string& path : log_paths(patterns_of(record), record.directory, values)) {
            if (record.appends_to_log) appended_.insert(path);
            watched_.emplace(std::move(path), task);
        }
    }
    for (const auto& [id, details] : details_) {
        const LogPatterns& patterns = details.logs;
        const auto found = queue.find(id);
        if (found == queue.end() || found->second.never_ran() || patterns.output.empty()) continue;
        const QueuedJob& job = found->second;
        for (std::string& path : log_paths(patterns, job.directory, {id, job.raw_id, job.name, user, job.host}))
            if (path != "/dev/null") writers_.emplace(std::move(path), &job);
    }
}

LogFinder::Sharing LogFinder::sharing_of(const StoppedTask& stopped, const std::string& pattern,
                                         const std::string& path) const {
    const Task& task = *stopped.ref.task;
    const bool among_tasks = stopped.ref.watch->tasks.size() > 1 && !has_mark(pattern, "jJSa");
    const bool unknown = stopped.queued == nullptr || !details_.contains(stopped.queued->id);
    if (among_tasks) return {true, true};
    const auto [first, last] = watched_.equal_range(path);
    Sharing sharing{.in_future = std::any_of(first, last, [&](const auto& entry) { return entry.second != &task; })};
    for (auto [writer, end] = writers_.equal_range(path); writer != end && !sharing.so_far; ++writer) {
        const QueuedJob& other = *writer->second;
        if (other.id == task.slurm_id || (other.has_ended() && other.ended < stopped.attempt->started)) continue;
        sharing = {!other.pending() || other.restarts > 0, true};
    }
    sharing.unseen = unknown && !is_named_by_job(pattern, task);
    sharing.in_future = sharing.in_future || sharing.unseen;
    return sharing;
}

std::optional<std::string> LogFinder::on_host(const std::string& marked, const JobRecord& attempt, bool names_job) {
    const std::string folder = folder_of(marked);
    const std::string name = base_name(marked);
    const auto parts = split(name, any_host);
    if (parts.size() != 2 || holds(folder, any_host)) return std::nullopt;
    if (!listings_.contains(folder)) listings_[folder] = names_in(folder);
    Words found;
    for (const std::string& other : listings_[folder])
        if (other.size() >= name.size() && other.starts_with(parts[0]) && other.ends_with(parts[1]) &&
            !contains(other.substr(parts[0].size()), ".attempt"))
            found.push_back(path_in(folder, other));
    if (found.size() == 1 && names_job) return found[0];
    constexpr size_t most_read = 200;
    found.resize(std::min(found.size(), most_read));
    for (const std::string& path : found)
        if (!named_lines(read_log(path).tail.value_or(""), attempt).own.empty()) return path;
    return std::nullopt;
}

AttemptLogs LogFinder::logs_of(const StoppedTask& stopped) {
    const SubmissionRecord& record = stopped.ref.watch->record;
    const Task& task = *stopped.ref.task;
    const JobRecord& attempt = *stopped.attempt;
    const bool moved = stopped.queued != nullptr && !stopped.queued->directory.empty();
    const std::string& directory = moved ? stopped.queued->directory : record.directory;
    const PatternValues values = values_of(stopped);
    const auto details = stopped.queued != nullptr ? details_.find(stopped.queued->id) : details_.end();
    const LogPatterns patterns = patterns_for(details != details_.end() ? details->second.logs : LogPatterns{},
                                              patterns_of(record), !record.output_pattern.empty(), directory, values);
    AttemptLogs logs{{log_paths(patterns, directory, values)}};
    logs.named = logs.paths;
    std::vector<std::optional<std::string>> texts;
    for (size_t i = 0; i < logs.paths.size(); ++i) {
        const std::string& pattern = i == 0 ? patterns.output : patterns.error;
        std::string& path = logs.paths[i];
        const bool names_job = is_named_by_job(pattern, task);
        Sharing sharing = sharing_of(stopped, pattern, path);
        LogFile file = read_log(path);
        if (file.kind == LogFile::missing && (has_mark(pattern, "N") || attempt.name != values.name)) {
            PatternValues other = values;
            other.name = attempt.name;
            other.host = any_host;
            const std::string marked = log_paths({pattern}, directory, other)[0];
            const auto found = holds(marked, any_host) ? on_host(marked, attempt, names_job) : marked;
            file = found ? read_log(path = *found) : LogFile{};
        }
        logs.sizes.push_back(file.size);
        logs.times.push_back(file.modified);
        if (file.kind == LogFile::special) path = "/dev/null";
        if (file.kind != LogFile::regular) {
            logs.shared = logs.shared || (file.kind != LogFile::special && sharing.in_future) ||
                          file.kind == LogFile::out_of_sight;
            texts.emplace_back();
            continue;
        }

        const bool appended = record.appends_to_log || (task.appends && task.logs.shared) || site_.appends_to_logs;
        auto text = appended ? written_since(task, path, file) : file.tail;
        NamedLines named = named_lines(text.value_or(""), attempt);
        // A job that was pending when the queue was read may have started since, and emptied the log.
        const Seconds grace = sharing.in_future && named.own.empty() && !sharing.unseen ? Seconds(0) : clock_skew;
        const bool in_time = file.modified >= attempt.started - clock_skew && file.modified <= attempt.ended + grace;
        const bool shows_other = sharing.so_far || (!names_job && (appended || named.has_other || !in_time));
        const bool foreign = shows_other || sharing.unseen;
        if (!shows_other && sharing.unseen) logs.doubtful += text.value_or("") + "\n";
        // A job that appends leaves no sign of having opened the log, so it could be moved from under that job.
        if (!foreign && !record.appends_to_log && !appended_.contains(path)) logs.own.push_back(path);
        logs.shared = logs.shared || foreign || sharing.in_future;
        // Without a line of its own, a log that others empty or lengthen cannot show that Slurm said nothing.
        const bool whole =
            appended && text && (file.size == std::ssize(*file.tail) || text->size() < file.tail->size());
        if (foreign) text = whole || !named.own.empty() ? std::optional(std::move(named.own)) : std::nullopt;
        logs.is_foreign = logs.is_foreign || foreign;
        if (logs.last_written.empty() || !text.value_or("").empty()) logs.last_written = path;
        texts.push_back((appended || task.appends) && stopped.follows_unseen ? std::nullopt : std::move(text));
    }
    logs.shared = logs.shared && !record.appends_to_log;
    logs.directory = directory;
    if (texts.back()) logs.texts.emplace();
    for (size_t i = 0; logs.texts && i < texts.size(); ++i) logs.texts->push_back(texts[i].value_or(""));
    return logs;
}

bool LogFinder::has_other_writer(const std::string& path, const QueuedJob& job, Instant since) const {
    const auto [first, last] = writers_.equal_range(path);
    return std::any_of(first, last, [&](const auto& entry) {
        const QueuedJob& other = *entry.second;
        return other.id != job.id && (!other.has_ended() || other.ended > since);
    });
}

void give_retries_own_logs(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    TaskRefs refs = jobs.tasks_in<Watching>();
    std::erase_if(refs, [&](TaskRef ref) {
        const SubmissionRecord& record = ref.watch->record;
        return ref.task->attempt == 1 || ref.task->appends || record.appends_to_log || site.appends_to_logs ||
               !has_fixed_log(record) || !jobs.is_pending(ref) || has_given_up(*ref.watch, {Action::change_log});
    });
    if (refs.empty()) return;
    const LogFinder finder(jobs, cluster, site, true);
    for (const TaskRef ref : refs) {
        const QueuedJob& job = *jobs.entry(ref);
        const auto details = finder.details().find(job.id);
        if (details == finder.details().end()) continue;
        const Words paths = log_paths(details->second.logs, job.directory, {job.id, job.raw_id, job.name, user_name()});
        for (size_t i = 0; i < paths.size(); ++i) {
            const bool is_taken =
                finder.has_other_writer(paths[i], job, ref.task->last_end) || read_log(paths[i]).size > 0;
            if (!is_taken || !holds(ref.task->logs.paths, paths[i])) continue;
            const std::string own = fmt::format("{}.{}", paths[i], job.id);
            const Reply reply = cluster.update({job.id}, {.settings = {(i == 0 ? "StdOut=" : "StdErr=") + own}});
            if (reply.kind == Reply::done)
                jobs.tell(ref, fmt::format("another job has its log, so attempt {} writes to {}", ref.task->attempt,
                                           printable(own)));
            else
                count_refusal(jobs, *ref.watch, {Action::change_log}, reply.text);
        }
    }
}

void skip_earlier_logs(TaskRef ref, const std::string& slurm_id) {
    const SubmissionRecord& record = ref.watch->record;
    const LogPatterns patterns = patterns_of(record);
    KeptLogs logs{log_paths(patterns, record.directory, {slurm_id, slurm_id, record.job.identity.name, user_name()})};
    for (size_t i = 0; i < logs.paths.size(); ++i) {
        const LogFile file = read_log(logs.paths[i]);
        logs.sizes.push_back(file.size);
        logs.times.push_back(file.modified);
        logs.shared =
            logs.shared || (file.size > 0 && is_named_by_job(i == 0 ? patterns.output : patterns.error, *ref.task));
    }
    if (logs.shared) ref.task->logs = logs;
}

bool keep_logs(WatchedJobs& jobs, TaskRef ref) {
    Task& task = *ref.task;
    const int attempt = task.attempt - 1;
    for (size_t i = 0; i < std::min(task.logs.paths.size(), task.logs.sizes.size()); ++i) {
        const LogFile file =
            ref.watch->record.appends_to_log ? LogFile{LogFile::special} : read_log(task.logs.paths[i]);
        const bool changed =
            file.size != task.logs.sizes[i] || (i < task.logs.times.size() && file.modified != task.logs.times[i]);
        if (file.kind == LogFile::out_of_sight || (file.kind == LogFile::regular && changed)) {
            std::erase(task.logs.own, task.logs.paths[i]);
            task.logs.shared = true;
        } else if (holds(task.logs.own, task.logs.paths[i])) {
            task.logs.sizes[i] = 0;
        }
    }
    Words kept;
    try {
        kept = set_logs_aside(task.logs.own, attempt);
    } catch (const Error& error) {
        jobs.give_up(ref, {.text = error.what()});
        return false;
    }
    task.logs.own.clear();
    jobs.save(ref,
              kept.empty() ? "" : fmt::format("the log of attempt {} is kept as {}", attempt, join(kept, " and ")));
    return true;
}

} // namespace sfit
