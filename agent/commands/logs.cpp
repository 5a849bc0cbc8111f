#include "agent/commands/commands.hpp"
#include "agent/jobs/taken_job.hpp"
#include "agent/output/console.hpp"

#include "agent/slurm/job_files.hpp"
#include "agent/status/follower.hpp"
#include "agent/watch/logs.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/base/patterns.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>
#include <thread>
#include <utility>

namespace sfit {
namespace {

/// A file, and when the job may have written to it.
struct JobLog {
    std::string path;
    Instant from;
    Instant until = Instant::max();
};

/// Prints what is new in each file. A file is known by its inode, since a retry renames it.
class Printer {
public:
    void print(const std::vector<JobLog>& logs) {
        names_files_ = names_files_ || logs.size() > 1;
        for (const JobLog& log : logs) print_news(log);
    }
    bool has_found_any() const { return !offsets_.empty(); }

private:
    void print_news(const JobLog& log) {
        const std::string& path = log.path;
        // A log may set colours and redraw a line, but not do all that a terminal obeys.
        static const Pattern commands(
            R"(\x1b\][^\x07\x1b\n]*|\x1b\[[0-?]*[ -/]*[@B-JL-ln-~]|\x1b[^\[]|[\x00-\x07\x0e-\x1a\x{80}-\x{9f}])");
        const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
        struct stat status {};
        if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return;
        const Instant modified{Seconds(status.st_mtime)};
        if ((modified < log.from || modified > log.until) && doubted_.insert(path).second)
            warn(printable(path) + (modified < log.from
                                        ? " is left out, since it is dated before the job started"
                                        : " is dated after the job ended, so it may hold another job's output"));
        if (modified < log.from) return;
        const std::pair identity(status.st_dev, status.st_ino);
        off_t& offset = offsets_[identity];
        if (status.st_size < offset) offset = 0;
        lseek(file.get(), offset, SEEK_SET);
        for (std::string bytes; !(bytes = read_up_to(file.get(), 1 << 20)).empty(); offset += std::ssize(bytes)) {
            const bool is_first = !last_;
            if (std::exchange(last_, identity) != identity && (names_files_ || !is_first))
                write_all(STDOUT_FILENO, fmt::format("{}==> {} <==\n", is_first ? "" : "\n", printable(path)));
            if (!write_all(STDOUT_FILENO, on_terminal_ ? commands.erased_from(bytes) : bytes))
                throw Error("cannot write the output: {}", last_error());
        }
    }

    std::set<std::string> doubted_;
    bool on_terminal_ = isatty(STDOUT_FILENO) != 0;
    bool names_files_ = false;
    std::map<std::pair<dev_t, ino_t>, off_t> offsets_;
    std::optional<std::pair<dev_t, ino_t>> last_;
};

/// Of a job that plain sbatch has submitted, as far as Slurm has kept it.
SubmissionRecord record_of(Survey& survey, const RecentJob& job) {
    if (job.record != nullptr) return *job.record;
    const Log quiet = [](const std::string& /*line*/) {};
    const JobCommand command{*survey.store, survey.cluster, survey.config, survey.site, quiet, quiet, [] {}};
    return find_job(command, survey.cluster.queue(), {job.id}).watch.record;
}

/// Those that its present job writes, after those of the jobs that it has taken over from.
Words logs_of(Survey& survey, const RecentJob& job, const RecentTask& task, std::map<std::string, JobDetails>& details,
              std::optional<SubmissionRecord>& record) {
    Words paths;
    const auto add = [&](const std::string& id, const std::string& raw_id, const std::string& host) {
        if (!record) record = record_of(survey, job);
        for (std::string& path :
             log_paths(patterns_of(*record), record->directory, {id, raw_id, job.name, user_name(), host}))
            paths.push_back(std::move(path));
    };
    if (const Task* own = task.task; own != nullptr && (own->attempt > 1 || own->last)) {
        // The raw id of an array's task is not kept.
        add(job.id_of(task), task.number < 0 ? job.id : "unknown", "");
        for (const ReplacedJob& replaced : own->replaced) add(replaced.id, replaced.id, "");
        paths.insert(paths.end(), own->logs.paths.begin(), own->logs.paths.end());
    }
    const QueuedJob* queued = task.queued;
    if (queued != nullptr && !queued->pending() && !queued->never_ran()) {
        for (std::string& path : logs_in_queue(*queued, details[queued->id])) paths.push_back(std::move(path));
    } else if (task.attempt != nullptr && task.attempt->batch_step() != nullptr) {
        add(task.attempt->id, task.attempt->raw_id, task.attempt->batch_step()->node_list);
    }
    return paths;
}

/// From its first start to its last end, for a file whose name does not tell whose it is.
std::pair<Instant, Instant> span_of(const RecentJob& job) {
    constexpr Seconds rounding{2};
    Instant first = Instant::max();
    Instant last;
    for (const RecentTask& task : job.tasks) {
        const Instant started = task.task != nullptr && task.task->attempt > 1      ? job.submitted
                                : task.queued != nullptr && !task.queued->pending() ? task.queued->started
                                : task.attempt != nullptr                           ? task.attempt->started
                                                                                    : job.submitted;
        first = std::min(first, std::max(started, job.submitted));
        last = std::max(last,
                        task.is_live() || task.standing == Standing::unknown ? Instant::max() : task.since + rounding);
    }
    return {first - rounding, last};
}

bool has_id_in_name(const std::string& path, const RecentJob& job, const RecentTask& task) {
    const std::string name = base_name(path);
    return contains(name, job.id) || (task.queued != nullptr && contains(name, task.queued->raw_id)) ||
           (task.attempt != nullptr && contains(name, task.attempt->raw_id));
}

std::vector<JobLog> logs_of(Follower& follower, std::optional<SubmissionRecord>& record) {
    const RecentJob& job = follower.job();
    const auto [from, until] = span_of(job);
    std::vector<JobLog> all;
    std::set<std::string> seen;
    auto details = follower.survey().cluster.details();
    for (const RecentTask& task : job.tasks) {
        const Words paths = logs_of(follower.survey(), job, task, details, record);
        const int attempts = task.task != nullptr ? task.task->attempt : 1;
        for (int attempt = 1; attempt <= attempts; ++attempt)
            for (const std::string& path : paths)
                if (const std::string kept = attempt < attempts ? kept_log(path, attempt) : path;
                    !is_device(path) && seen.insert(kept).second && modified_at(kept))
                    // The file server has a clock of its own, which an id in the name outranks.
                    all.push_back(has_id_in_name(path, job, task) ? JobLog{kept, job.submitted - clock_skew}
                                                                  : JobLog{kept, from, until});
    }
    return all;
}

JobId latest_job(const Config& config) {
    Survey survey(config);
    survey.look_since(now() - status_span, now() - status_span);
    if (survey.jobs.empty()) throw Error("you have had no job in the last {}; name one", format_time(status_span));
    return {survey.jobs.back().id};
}

} // namespace

int logs_command(const std::string& job, bool follows, void (*revive_agent)()) {
    const Config config = load_config();
    Follower follower(config, job.empty() ? latest_job(config) : job_named(config, job), revive_agent);
    const std::string name = named_job(follower.job().id, follower.job().name);
    std::optional<SubmissionRecord> record;
    Printer printer;
    for (bool is_first = true;; is_first = false) {
        const bool is_over = follower.is_over();
        printer.print(logs_of(follower, record));
        if (is_over || !follows) break;
        if (is_first && !printer.has_found_any()) warn(name + " has no log yet; waiting for it");
        std::this_thread::sleep_for(Milliseconds(500));
        follower.refresh();
    }
    if (printer.has_found_any()) return 0;
    throw Error("{} has {}", name,
                follower.is_over() ? "no log that can be found" : "no log yet; `sfit logs -f` waits for it");
}

} // namespace sfit
