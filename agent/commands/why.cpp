#include "agent/commands/commands.hpp"
#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/output/console.hpp"
#include "agent/output/reasons.hpp"
#include "agent/store/trouble.hpp"
#include "agent/store/unretried.hpp"
#include "agent/store/watch_table.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/eligibility.hpp"
#include "policy/watch/recorded_run.hpp"
#include "wrapper/notes.hpp"

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

void print_event(Instant at, const std::string& text) {
    std::string margin = format_instant(at) + "  ";
    for (const auto line : split(text, '\n'))
        fmt::print("{}{}\n", std::exchange(margin, std::string(23, ' ')), printable(line));
}

/// Tasks to which the same thing happened share a line, where that keeps each task's events in order.
void print_events(const std::vector<Event>& events, const NamedJob& job) {
    struct Line {
        const Event* first;
        std::vector<int> tasks;
    };
    std::vector<Line> lines;
    // Both count from one, so that zero is none.
    std::map<std::string_view, size_t> last_line_saying;
    std::map<int, size_t> last_line_of_task;
    for (const Event& event : events) {
        if (event.number >= 0 && !job.includes(event.number)) continue;
        if (event.number < 0 || job.number) {
            lines.push_back({&event});
            continue;
        }
        size_t& line = last_line_saying[event.text];
        if (line <= last_line_of_task[event.number]) {
            lines.push_back({&event});
            line = lines.size();
        }
        lines[line - 1].tasks.push_back(event.number);
        last_line_of_task[event.number] = line;
    }
    for (auto& [first, tasks] : lines) {
        std::ranges::sort(tasks);
        const std::string subject =
            tasks.empty() ? "" : fmt::format("task{} {}: ", tasks.size() > 1 ? "s" : "", format_task_set(tasks));
        print_event(first->at, subject + first->text);
    }
}

/// Those in the history or, if it lacks some, those that accounting has now.
std::vector<Run> latest_runs(Store& store, const SubmissionRecord& record) {
    std::vector<Run> stored = runs_of_submission(store, record.token, record.job_id);
    const Site site = stored_site(store);
    if (std::ssize(stored) >= record.job.array_size || !all_digits(record.job_id) || !site.has_accounting)
        return stored;
    try {
        std::vector<Run> runs = ends_of(record, ask_about_jobs({record.job_id}, Seconds(10)), site).runs;
        std::ranges::stable_sort(runs, {}, &Run::ended);
        if (runs.size() > stored.size()) return runs;
    } catch (const Error& error) {
        warn(fmt::format("the job may have ended since the last sync: {}", error.what()));
    }
    return stored;
}

void print_runs(Store& store, const NamedJob& job) {
    const SubmissionRecord& record = job.watch.record;
    for (const Run& run : latest_runs(store, record)) {
        if (!job.includes(task_index(run.id).value_or(-1))) continue;
        const Evidence memory = evidence_of(run, Resource::memory);
        print_event(
            run.ended,
            fmt::format("{} ended ({}) after {}{}", run.id, name_of(run.ending), format_duration(run.elapsed),
                        memory.lower > 0 || memory.is_bounded()
                            ? fmt::format(", needing {} of memory", format_evidence(Resource::memory, memory, record))
                            : ""));
    }
}

void print_verdict(const SubmissionRecord& record) {
    const Eligibility eligibility = eligibility_of(record);
    if (!eligibility.opted_in) fmt::print("It is not watched, so it is not retried.\n");
    for (std::string note : eligibility.notes()) fmt::print("{}.\n", printable(note.replace(0, 1, "I")));
}

/// A job of this cluster that has the same id comes first, unless its id has been given out again.
std::optional<SubmissionRecord> left_alone(Store& store, const std::string& job_id) {
    auto record = find_left_alone(store, job_id);
    const auto other = record ? find_submission(store, job_id) : std::nullopt;
    if (other && (!record->job_id.ends_with(';') || other->submitted > record->job.submitted)) record.reset();
    return record;
}

} // namespace

int why_command(const std::string& job_text) {
    const StatePaths paths = state_paths(load_config());
    if (const std::string trouble = agents_trouble(paths); !trouble.empty()) warn(trouble);
    auto store = list_folder(paths.spool()).empty() ? nullptr : Store::try_open_to_write(paths, Seconds(5));
    if (store) drain_spool(*store);
    if (!store) store = Store::open_to_read(paths);
    if (!store)
        throw Error("job {} is not known: nothing has been submitted through sfit on this cluster",
                    printable(job_text));

    if (const auto record = left_alone(*store, std::string(array_id(job_text)))) {
        const std::string& name = record->job.identity.name;
        fmt::print("job {}{}{}\n", record->printed_id(), name.empty() ? "" : ", ", printable(name));
        const std::string cluster = record->job_id.substr(record->printed_id().size() + 1);
        print_event(record->job.submitted, cluster.empty() ? "submitted unchanged" : "submitted to " + cluster);
        print_verdict(*record);
        return 0;
    }
    const NamedJob job = find_named_job(*store, job_text);
    const SubmissionRecord& record = job.watch.record;
    fmt::print("job {}, {}\n", record.job_id, printable(record.job.identity.name));
    Resources stated = record.job.request;
    for (const Resource resource : all_resources)
        if (record.job.unstated[resource]) stated.set(resource, 0);
    print_event(record.job.submitted, fmt::format("submitted, asking for {}", describe_limits(record, stated)));
    for (const std::string& clause : record.explanation) print_event(record.job.submitted, printable(clause));
    print_events(load_events(*store, record.token), job);
    if (!record.watched) print_runs(*store, job);
    print_verdict(record);
    if (std::ranges::any_of(job.watch.tasks,
                            [&](const Task& task) { return job.includes(task.number) && !task.ended(); }))
        fmt::print("It is being watched.\n");
    return 0;
}

} // namespace sfit
