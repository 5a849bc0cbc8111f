#include "agent/learning/intake.hpp"

#include "agent/learning/data_files.hpp"
#include "agent/learning/log_state.hpp"
#include "agent/output/console.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/state/measurements.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/recorded_run.hpp"

#include <algorithm>
#include <span>

namespace sfit {
namespace {

void forbid_retries(Store& store, const Match& parent, std::optional<int> number, const StopReason& why) {
    auto watch = parent.record.watched ? try_load_watch(store, parent.record.token) : std::nullopt;
    if (!watch) return;
    for (Task& task : watch->tasks) {
        if (task.ended() || task.no_retry || (number && task.number != *number)) continue;
        task.no_retry = why;
        put_task(store, parent.record.token, task);
    }
}

/// Slurm erases a dependency once it is met, so by the time a parent has failed only this record tells.
void note_failure_handlers(Store& store, const SubmissionRecord& child) {
    for (const auto& term : parse_dependency(child.dependency).terms) {
        const auto parent = term.handles_failure() ? find_submission(store, array_id(term.job)) : std::nullopt;
        if (parent)
            forbid_retries(store, *parent, task_index(term.job),
                           {StopReason::child_handles_failure, term.type + ":" + child.job_id});
    }
}

void set_aside(const StatePaths& paths, const std::string& name, const Error& error) {
    const std::string damaged = paths.damaged();
    make_folder(damaged);
    static_cast<void>(std::rename(path_in(paths.spool(), name).c_str(), path_in(damaged, name).c_str()));
    warn(fmt::format("cannot read the record {} of a submission, so it is moved to {}: {}", name, damaged,
                     error.what()));
}

} // namespace

void drain_spool(Store& store) {
    constexpr size_t batch_size = 1000;
    const StatePaths& paths = store.paths();
    for (const std::string& folder : {paths.spool(), paths.saved(), paths.followed(), paths.trips()})
        require_private(folder);
    const Words names = list_folder(paths.spool());
    std::vector<SubmissionRecord> children;
    for (size_t first = 0; first < names.size(); first += batch_size) {
        const auto batch = std::span(names).subspan(first, std::min(batch_size, names.size() - first));
        store.transact([&] {
            for (const std::string& name : batch) {
                SubmissionRecord record;
                try {
                    record = read_spooled(path_in(paths.spool(), name));
                } catch (const Error& error) {
                    set_aside(paths, name, error);
                    continue;
                }
                const bool submitted = !record.directory.empty();
                if (submitted && !add_submission(store, record)) continue;
                if (!record.aside_reason.empty()) count_aside(store, record.aside_reason, record.job.submitted);
                if (!record.dependency.empty()) children.push_back(std::move(record));
            }
            // Within one second the spool's order is not that of submission.
            for (const SubmissionRecord& child : children) note_failure_handlers(store, child);
            std::erase_if(children, [&](const auto& child) {
                return !batch.back().starts_with(std::to_string(child.job.submitted.time_since_epoch().count()));
            });
        });
        for (const std::string& name : batch) retire_spooled(paths, name);
    }
}

std::vector<SubmissionRecord> spooled_records(const StatePaths& paths, std::string_view suffix) {
    std::vector<SubmissionRecord> records;
    for (const std::string& name : list_folder(paths.spool())) {
        try {
            if (name.ends_with(suffix)) records.push_back(read_spooled(path_in(paths.spool(), name)));
        } catch (const Error&) {
            // The agent has just taken it, or will set it aside.
        }
    }
    return records;
}

bool spool_needs_agent(const StatePaths& paths) {
    return std::ranges::any_of(list_folder(paths.spool()), [](const auto& name) { return name.ends_with(".watch"); });
}

std::map<std::string, std::int64_t> all_asides(const StatePaths& paths) {
    const auto store = Store::open_to_read(paths);
    auto counts = store ? load_asides(*store) : std::map<std::string, std::int64_t>{};
    for (const SubmissionRecord& record : spooled_records(paths))
        if (!record.aside_reason.empty()) ++counts[record.aside_reason];
    return counts;
}

Run run_of_submission(Store& store, const JobRecord& attempt, Ending ending, const SubmissionRecord& record,
                      const Site& site, std::optional<Mebibytes> asked) {
    const std::string id = record.job_id + attempt.id.substr(array_id(attempt.id).size());
    const int earlier = earlier_attempts(store, record.token, id, attempt.submitted);
    const auto first = earlier > 0 ? first_run(store, record.token, id) : std::nullopt;
    JobRecord measured = attempt;
    if (record.measured) add_measurement(measured, store.paths());
    return submitted_run(measured, ending, record, site, {asked, earlier + 1, first});
}

RunIntake::RunIntake(Store& store, Site site)
    : store_(store), site_(std::move(site)), earliest_submission_(earliest_submission(store)) {}

std::optional<SubmissionRecord> RunIntake::submission_of(const JobRecord& attempt) {
    if (!earliest_submission_ || attempt.submitted + clock_skew < *earliest_submission_) return std::nullopt;
    if (auto match = find_submission(store_, array_id(attempt.id), attempt.submitted + clock_skew)) {
        const bool same_job =
            attempt.submitted <= match->submitted + clock_skew || attempt.name == match->record.job.identity.name;
        if (same_job) return std::move(match->record);
    }
    auto record = find_unnumbered(store_, attempt.name, attempt.submitted);
    if (record) {
        record->job_id = array_id(attempt.id);
        update_record(store_, *record);
    }
    return record;
}

void RunIntake::read_logs_of(const JobRecord& attempt, const SubmissionRecord& record, const Run& run) {
    constexpr Seconds time_for_logs{2};
    const Words logs = own_log_paths(record, attempt);
    if (record.watched || logs.empty() || run.attempt > 1 || (reader_ && deadline_.has_passed())) return;
    if (!reader_) {
        reader_ = load_signatures();
        deadline_ = Deadline(time_for_logs);
    }
    const LogReading reading = reader_->read(tails_of(logs));
    if (!reading.lines.empty())
        add_log_findings(
            store_, run,
            diagnose(attempt, reading, site_.memory, record.hints, false, liveness_of(attempt, logs, *reader_)));
}

bool RunIntake::add(const JobRecord& attempt, int number, Ending ending, bool own) {
    if (const auto record = own ? submission_of(attempt) : std::nullopt) {
        ending = ending_given(record->hints, attempt, ending, site_.memory);
        const Run run = run_of_submission(store_, attempt, ending, *record, site_);
        if (!store_run(store_, run, {.token = record->token})) return false;
        if (ending == Ending::failed || exhausted(ending)) read_logs_of(attempt, *record, run);
        return true;
    }
    Run run = run_of(attempt, ending, site_.memory);
    run.attempt = std::max(run.attempt, number);
    return store_run(store_, run, {.own = own});
}

int AttemptCounter::number_of(const JobRecord& attempt) {
    const auto earlier = restarts_.extract(attempt.id);
    const int number = earlier ? earlier.mapped() + 1 : 1;
    if (may_have_restarted(attempt.state)) restarts_[attempt.id] = number;
    return number;
}

} // namespace sfit
