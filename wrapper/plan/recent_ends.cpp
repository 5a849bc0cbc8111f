#include "wrapper/plan/plan.hpp"

#include "common/accounting/sacct_reader.hpp"
#include "common/os/deadline.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/programs.hpp"
#include "common/os/system.hpp"
#include "common/state/measurements.hpp"
#include "common/state/spool.hpp"
#include "policy/watch/recorded_run.hpp"
#include "wrapper/plan/log_paths.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace sfit {
namespace {

constexpr Seconds rest_after_look{5};
constexpr int rest_per_look = 50; ///< times as long as it took, so that looks cost a loop 2% at most
constexpr Seconds rest_after_no_answer{60};
constexpr Seconds soonest_end{2}; ///< from a submission until accounting can have the job's end
constexpr size_t most_jobs_asked = 200;
constexpr size_t most_runs_kept = 500;

/// Either may be an Identity or an UnendedJob.
bool is_same_script(const auto& a, const auto& b) { return a.application == b.application || a.program == b.program; }

std::optional<SubmissionRecord> record_of(const StatePaths& paths, const UnendedJob& job) {
    for (const std::string& folder : {paths.spool(), paths.unended()}) {
        try {
            return read_spooled(path_in(folder, job.name));
        } catch (const Error&) {
            // It has moved on.
        }
    }
    return std::nullopt;
}

/// `sfit` reads the log, since regular expressions would slow every submission's start. Returns whether it was run.
bool project_last_timeout(std::vector<Run>& runs, const std::vector<JobRecord>& attempts,
                          const SubmissionRecord& record) {
    const auto run = std::ranges::find(runs.rbegin(), runs.rend(), Ending::timeout, &Run::ending);
    if (run == runs.rend() || !is_regular_file(sfit_program())) return false;
    const auto attempt = std::ranges::find(attempts.rbegin(), attempts.rend(), run->id, &JobRecord::id);
    if (attempt == attempts.rend() || attempt->started != run->started) return false;
    for (const std::string& log : own_log_paths(record, *attempt)) {
        const Words command{sfit_program(), "why", "--log=" + log,
                            fmt::format("--started={}", run->started.time_since_epoch().count()),
                            fmt::format("--ran={}", run->elapsed.count())};
        const auto need = parse_integer(trim(sfit::run({.arguments = command, .timeout = Seconds(1)}).output));
        run->projected = std::max(run->projected, Seconds(need.value_or(0)));
    }
    return true;
}

/// Replaces what the look holds of these jobs with what accounting says now.
LastLook with_answers(LastLook look, const std::vector<UnendedJob>& jobs, const StatePaths& paths, const Site& site,
                      Seconds timeout) {
    constexpr Seconds longest_unrecorded = std::chrono::days(1);
    int projections_left = 3; // each starts a program, and the latest jobs of this script come first
    Words ids;
    for (const UnendedJob& job : jobs) ids.push_back(job.job_id);
    std::map<std::string, std::vector<JobRecord>> attempts;
    for (JobRecord& attempt : ask_about_jobs(ids, timeout)) {
        auto& of_job = attempts[std::string(array_id(attempt.id))];
        of_job.push_back(std::move(attempt));
    }
    for (const UnendedJob& job : jobs) {
        auto& own = attempts[job.job_id];
        if (own.empty() && look.taken - job.submitted > longest_unrecorded) look.over.push_back(job.token);
        if (std::ranges::none_of(own, is_final, &JobRecord::state)) continue;
        const auto record = record_of(paths, job);
        if (!record) continue;
        for (JobRecord& attempt : own)
            if (record->measured && is_final(attempt.state)) add_measurement(attempt, paths);
        SubmissionEnds ends = ends_of(*record, own, site);
        if (projections_left > 0 && project_last_timeout(ends.runs, own, *record)) --projections_left;
        std::erase_if(look.runs, [&](const Run& run) { return array_id(run.id) == job.job_id; });
        look.runs.insert(look.runs.end(), ends.runs.begin(), ends.runs.end());
        if (ends.over) look.over.push_back(job.token);
    }
    std::ranges::stable_sort(look.runs, {}, &Run::ended);
    if (look.runs.size() > most_runs_kept) look.runs.erase(look.runs.begin(), look.runs.end() - most_runs_kept);
    return look;
}

/// Drops the jobs that a snapshot has taken over.
void keep_only(LastLook& look, const std::vector<UnendedJob>& jobs) {
    std::set<std::string_view> listed;
    for (const UnendedJob& job : jobs) listed.insert({job.token, job.job_id});
    std::erase_if(look.over, [&](const std::string& token) { return !listed.contains(token); });
    std::erase_if(look.runs, [&](const Run& run) { return !listed.contains(array_id(run.id)); });
}

void look_if_due(LastLook& look, const StatePaths& paths, const Site& site, const Identity& identity, Haste haste) {
    const bool hurried = haste == Haste::submitting;
    const bool is_kept = haste != Haste::none;
    const Instant moment = now();
    if (hurried && std::chrono::abs(moment - look.taken) < look.rest) return;
    std::vector<UnendedJob> jobs = unended_jobs(paths);
    const size_t runs_before = look.runs.size();
    keep_only(look, jobs);
    const bool costly = jobs.size() > most_jobs_asked; // to list again for each submission of a loop
    const std::set<std::string> over(look.over.begin(), look.over.end());
    std::erase_if(jobs, [&](const UnendedJob& job) { return over.contains(job.token); });
    const auto is_wanted = [&](const UnendedJob& job) {
        return is_same_script(job, identity) && (!hurried || std::chrono::abs(moment - job.submitted) >= soonest_end);
    };
    const bool due = std::ranges::any_of(jobs, is_wanted);
    if (due || costly) {
        look.taken = moment;
        look.rest = rest_after_look;
    }
    // Noted first, so that parallel submissions do not all ask.
    if (is_kept && (due || costly || look.runs.size() < runs_before)) write_last_look(paths.last_look(), look);
    if (!due) return;

    // The answer serves the next few seconds' submissions, so it covers other scripts too.
    std::stable_partition(jobs.begin(), jobs.end(), is_wanted);
    jobs.resize(std::min(jobs.size(), most_jobs_asked));
    const auto deadline = std::chrono::milliseconds(hurried ? 500 : is_kept ? 5000 : 10000);
    const auto began = std::chrono::steady_clock::now();
    auto answered = within(deadline, [look, jobs, paths, site, deadline]() -> std::optional<LastLook> {
                        try {
                            return with_answers(look, jobs, paths, site, std::chrono::ceil<Seconds>(deadline));
                        } catch (const Error&) {
                            return std::nullopt;
                        }
                    }).value_or(std::nullopt);
    const auto spent = std::chrono::steady_clock::now() - began;
    if (answered) look = std::move(*answered);
    look.rest =
        answered ? std::max(rest_after_look, std::chrono::ceil<Seconds>(rest_per_look * spent)) : rest_after_no_answer;
    if (is_kept) write_last_look(paths.last_look(), look);
}

/// Stands in for the first sync. The site's limits are not known, so a raise relies on the fallbacks: the request is
/// submitted if Slurm refuses it, and put back if it cannot start.
void make_do_without_sync(Snapshot& snapshot, const StatePaths& paths) {
    constexpr size_t largest_model = 8 << 20;
    snapshot.model = parse_model(read_file(share_folder() + "/model.json", largest_model).value_or(""));
    snapshot.site.cluster = base_name(paths.folder);
}

} // namespace

std::optional<std::string> failed_try_of(const StatePaths& paths, const Identity& identity) {
    const Words over = read_last_look(paths.last_look()).over;
    Words ids;
    for (const UnendedJob& job : unended_jobs(paths))
        if (job.program == identity.program && !holds(over, job.token) && ids.size() < most_jobs_asked)
            ids.push_back(job.job_id);
    if (ids.empty()) return std::nullopt;
    // The tasks of a scatter share a tag, and most of them are still running or have completed.
    const CommandResult queue = run_slurm(
        {"squeue", "--noheader", "--states=all", "--jobs=" + join(ids, ","), "--Format=JobID:20,State:20,exit_code:20"},
        Seconds(1));
    for (const std::string_view line : split(queue.output, '\n')) {
        const auto cells = split_words(line);
        if (cells.size() < 3) continue;
        const JobState state = job_state_named(cells[1]);
        const bool has_status = cells[2].find_first_not_of("0:") != std::string_view::npos;
        if (state == JobState::timeout || state == JobState::out_of_memory || state == JobState::failed ||
            (state == JobState::completing && has_status))
            return std::string(cells[0]);
    }
    return std::nullopt;
}

bool await_end(const std::string& job_id) {
    const Deadline deadline(Seconds(10));
    try {
        for (; !deadline.has_passed(); std::this_thread::sleep_for(Seconds(1)))
            if (const auto attempts = ask_about_jobs({job_id}, Seconds(3));
                !attempts.empty() && is_fully_recorded(attempts.back()))
                return true;
    } catch (const Error&) {
        // The job goes in on what is known.
    }
    return false;
}

void add_recent_ends(Snapshot& snapshot, const StatePaths& paths, const Identity& identity, Haste haste) {
    if (!snapshot.site.has_accounting) return;
    LastLook look = read_last_look(paths.last_look());
    try {
        look_if_due(look, paths, snapshot.site, identity, haste);
        std::erase_if(look.runs, [&](const Run& run) { return !is_same_script(run.job.identity, identity); });
        if (look.runs.empty()) return;
        if (!snapshot.model.is_valid()) make_do_without_sync(snapshot, paths);
    } catch (const Error&) {
        return;
    }
    std::map<std::string, Instant, std::less<>> known_until; // by job
    for (const PastJob& past : snapshot.history.jobs())
        if (past.ended >= look.runs.front().ended) known_until[std::string(array_id(past.id))] = past.ended;
    for (const Run& run : look.runs)
        if (const auto known = known_until.find(array_id(run.id));
            known == known_until.end() || known->second < run.ended)
            snapshot.history.add(run);
}

} // namespace sfit
