#include "agent/status/survey.hpp"

#include "agent/learning/data_files.hpp"
#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/output/console.hpp"
#include "agent/store/run_table.hpp"
#include "agent/store/watch_table.hpp"
#include "common/config/toml_file.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/watch/adoption.hpp"
#include "policy/watch/owner_actions.hpp"
#include "policy/watch/recorded_run.hpp"
#include <utility>

namespace sfit {
namespace {

/// When its latest failure was, even if a retry has made that good; zero if it has had none.
Instant last_failure(const RecentJob& job) {
    Instant last;
    for (const RecentTask& task : job.tasks)
        last = std::max(last, task.standing == Standing::failed ? task.since
                              : task.task != nullptr            ? task.task->first_failure
                                                                : Instant{});
    return last;
}

} // namespace

Survey::Survey(const Config& settings, bool in_haste, bool drains) : config(settings), cluster(in_haste) {
    const StatePaths paths = state_paths(config);
    if (drains && !list_folder(paths.spool()).empty())
        if (const auto writer = Store::try_open_to_write(paths, Seconds(in_haste ? 1 : 5))) drain_spool(*writer);
    store = Store::open_to_rehearse(paths);
    site = stored_site(*store);
}

const LogReader& Survey::signatures() {
    if (!signatures_) signatures_ = load_signatures();
    return *signatures_;
}

void Survey::ask(std::string_view loss, const std::function<void()>& question) {
    try {
        question();
    } catch (const Error& error) {
        warn(fmt::format("{}: {}", loss, error.what()));
        is_whole = false;
    }
}

void Survey::ask_queue() {
    if (!queue_ && is_whole)
        ask("what is said of jobs in the queue may be out of date", [&] { queue_ = cluster.queue(); });
}

void Survey::ask_accounting(const std::function<std::vector<JobRecord>()>& question) {
    // A limit is judged as it stands now.
    const auto names_limit = [](const auto& entry) {
        return entry.second.pending() && may_be_blocked(entry.second.reason);
    };
    attempts_.clear();
    ask("jobs that have ended may be missing", [&] {
        if (queue_ && (site.cluster.empty() || std::ranges::any_of(*queue_, names_limit))) site = cluster.site();
        if (site.has_accounting) attempts_ = question();
    });
}

void Survey::load_watches(Instant since) {
    // The spool is read first, so that a record on its way into the history is seen in one or the other.
    auto spooled = spooled_records(store->paths(), ".watch");
    watches_ = load_recent_watches(*store, since);
    std::set<std::string> tokens;
    for (const Watch& watch : watches_) tokens.insert(watch.record.token);
    for (SubmissionRecord& record : spooled)
        if (record.watched && !tokens.contains(record.token)) watches_.push_back({record, tasks_of(record)});
}

void Survey::look_at_watches(Instant since) {
    load_watches(since);
    merge();
}

void Survey::look_since(Instant since, Instant watched_since) {
    ask_queue();
    ask_accounting([&] { return cluster.attempts_between(since, now() + clock_skew); });
    look_at_watches(watched_since);
    // sbatch has said so already, and where it refused a limit of sfit's, the job has gone in under another id.
    std::erase_if(jobs, [](const RecentJob& job) { return job.tasks[0].diagnosis.kind == Diagnosis::refused; });
}

bool Survey::is_unrecorded(const RecentTask& task) const {
    return is_whole && site.has_accounting && task.standing == Standing::failed && task.task == nullptr &&
           (task.attempt == nullptr || !is_fully_recorded(*task.attempt));
}

void Survey::look_at(const std::string& job_id, int seconds_left) {
    const auto holder = holder_of_id(*store, job_id);
    watches_.clear();
    if (holder) watches_.push_back(load_watch(*store, holder->token));
    ask_queue();
    std::set<std::string> ids{job_id};
    for (const QueuedJob* job : queue_ ? sighting_of(job_id, *queue_, {}).queued : std::vector<const QueuedJob*>{})
        for (const auto& term : parse_dependency(job->dependency).terms)
            if (const std::string parent(array_id(term.job)); term.needs_success() && ids.insert(parent).second)
                if (const auto own = holder_of_id(*store, parent))
                    if (auto watch = try_load_watch(*store, own->token)) watches_.push_back(std::move(*watch));
    for (const Watch& watch : watches_)
        for (const Task& task : watch.tasks)
            if (!task.slurm_id.empty()) ids.emplace(array_id(task.slurm_id));
    const auto is_the_agents = [](const Task& task) { return !task.is<Failed, Forgotten>(); };
    const bool is_settled =
        holder && !watches_[0].tasks.empty() && std::ranges::all_of(watches_[0].tasks, is_the_agents);
    ask_accounting([&] {
        return is_settled ? std::vector<JobRecord>{} : cluster.attempts_of({ids.begin(), ids.end()}, false);
    });
    std::erase_if(attempts_, [&](const JobRecord& attempt) {
        return !ids.contains(std::string(array_id(attempt.id))) && het_job_id(attempt.id) != job_id;
    });
    merge();
    const auto is_known = [&](const RecentJob& job) {
        return holder && job.record != nullptr && job.record->token == holder->token;
    };
    auto found = std::ranges::find_if(jobs, is_known);
    if (found == jobs.end()) found = std::ranges::find(jobs, job_id, &RecentJob::id);
    // sbatch names a heterogeneous job as a whole, and its first component has the script.
    if (found == jobs.end()) found = std::ranges::find(jobs, job_id + "+0", &RecentJob::id);
    asked = found != jobs.end() ? &*found : nullptr;
    // Its id may have been given to another job.
    known = holder && (asked == nullptr || is_known(*asked)) ? watches_.data() : nullptr;
    if (asked == nullptr || seconds_left == 0 || !is_unrecorded(asked->leading_task())) return;
    std::this_thread::sleep_for(Seconds(1));
    cluster.forget_answers();
    look_at(job_id, seconds_left - 1);
}

std::optional<std::string> Survey::find_by_name(const std::string& name) {
    // Older jobs are read only if need be.
    for (const Seconds span : {status_span, longest_status_span}) {
        look_since(now() - span, now() - span);
        if (name.empty()) find_runs_to_limit();
        const RecentJob* found = nullptr;
        for (const RecentJob& job : jobs)
            if (!job.id.empty() && (name.empty() ? last_failure(job) != Instant{} &&
                                                       (found == nullptr || last_failure(job) >= last_failure(*found))
                                                 : job.name == name))
                found = &job;
        if (found != nullptr) return found->id;
        if (!is_whole) throw Error("the job cannot be found now; try again when Slurm answers");
    }
    return std::nullopt;
}

std::string Survey::id_of(const std::string& name) {
    if (const auto id = name.empty() ? std::nullopt : find_by_name(name)) return *id;
    Words names;
    for (const RecentJob& job : jobs) names.push_back(job.name);
    const std::string hint = printable(suggestion(name, names));
    throw Error("{} is not a job id such as 123, 123_4 or 123_[4-7], nor the name of a job of yours in the last {}{}",
                printable(name), format_time(longest_status_span),
                hint.empty() ? "; `sfit status` lists your jobs" : hint);
}

JobId job_named(const Config& config, const std::string& text) {
    const auto id = parse_job_id(text);
    return id ? *id : JobId{Survey(config).id_of(text)};
}

void Survey::find_runs_to_limit() {
    const auto has_one = [](const RecentJob& job) {
        return std::ranges::any_of(job.tasks, [&](const RecentTask& task) { return may_be_on_purpose(job, task); });
    };
    if (std::ranges::none_of(jobs, has_one)) return;
    std::vector<JobRecord> recent;
    try {
        // For one job, the user's latest others have yet to be asked for.
        if (asked != nullptr) recent = cluster.attempts_between(now() - status_span, now() + clock_skew);
    } catch (const Error&) {
        // The history has all but the latest.
    }
    note_runs_to_limit(jobs, load_runs(*store, runs_considered), recent.empty() ? attempts_ : recent, site);
}

void Survey::merge() {
    jobs = recent_jobs(queue_, attempts_, watches_, site);
    dismissals_ = load_dismissals(*store);
    for (RecentJob& job : jobs)
        if (job.leading_task().needs_attention() || (!watches_.empty() && watches_[0].record.job_id == job.id))
            complete(job);
    find_repeats();
}

void Survey::complete(RecentJob& job) {
    if (std::exchange(job.is_complete, true)) return;
    auto match = job.record == nullptr ? find_submission(*store, job.id, job.submitted + clock_skew) : std::nullopt;
    if (match && (job.submitted <= match->submitted + clock_skew || job.name == match->record.job.identity.name))
        job.record = &records_.emplace_back(std::move(match->record));
    for (RecentTask& task : job.tasks)
        for (const std::string& id : {std::string(het_job_id(job.id)), job.id_of(task)})
            if (const auto at = dismissals_.find(id); at != dismissals_.end() && task.since <= at->second)
                task.dismissed = true;
}

void Survey::find_repeats() {
    Instant since = Instant::max();
    std::set<std::string> names;
    for (const RecentJob& job : jobs) {
        if (job.record == nullptr || job.leading_task().standing != Standing::failed) continue;
        since = std::min(since, job.submitted - clock_skew);
        names.insert(job.record->job.identity.name);
    }
    if (names.empty()) return;
    Resubmissions later;
    visit_submissions(*store, since, names, watches_, [&](const SubmissionRecord& record) { later.add(record); });
    for (RecentJob& job : jobs) {
        if (job.record == nullptr || job.leading_task().standing != Standing::failed) continue;
        const Watch watch{*job.record};
        for (RecentTask& task : job.tasks)
            if (task.standing == Standing::failed && !task.repeated_as)
                if (auto found = later.of(watch, {.number = task.number, .first_failure = task.since});
                    found.sameness == Sameness::same)
                    task.repeated_as = std::move(found.job_id);
    }
}

} // namespace sfit
