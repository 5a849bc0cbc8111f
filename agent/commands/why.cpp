#include "agent/commands/commands.hpp"
#include "agent/intake.hpp"
#include "agent/named_job.hpp"
#include "agent/round.hpp"
#include "agent/watch_table.hpp"
#include "common/files.hpp"
#include "common/system.hpp"
#include "policy/task_set.hpp"

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

void print_event(Instant at, const std::string& text) {
    std::string margin = format_instant(at) + "  ";
    for (const auto line : split(text, '\n'))
        fmt::print("{}{}\n", std::exchange(margin, std::string(23, ' ')), printable(line));
}

/// Tasks to which the same thing happened share a line, where that keeps each task's story in order.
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
        if (!job.includes(event.number)) continue;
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
        std::sort(tasks.begin(), tasks.end());
        const std::string subject =
            tasks.empty() ? "" : fmt::format("task{} {}: ", tasks.size() > 1 ? "s" : "", format_task_set(tasks));
        print_event(first->at, subject + first->text);
    }
}

void print_runs(Store& store, const NamedJob& job) {
    const SubmissionRecord& record = job.watch.record;
    Query rows = store.database().query("SELECT id, ended, ending, used_seconds, used_mebibytes FROM runs WHERE id >= "
                                        "?1 AND id < ?1 || '`' AND token = ?2 ORDER BY ended",
                                        record.job_id, record.token);
    while (rows.next()) {
        const std::string id = rows.text();
        const Instant ended = rows.instant();
        const std::string ending = rows.text();
        const Resources used{Seconds(rows.integer()), {rows.real()}};
        if (job.includes(task_index(id).value_or(-1)))
            print_event(ended, fmt::format("{} ended ({}), having used {}", id, ending, describe_limits(record, used)));
    }
}

} // namespace

int why_command(const std::string& job_text) {
    const StatePaths paths = state_paths(load_config());
    auto store = list_folder(paths.spool()).empty() ? nullptr : Store::try_open_to_write(paths, Seconds(5));
    if (store) drain_spool(*store);
    if (!store) store = Store::open_to_read(paths);
    if (!store)
        throw Error("job {} is not known: nothing has been submitted through sfit on this cluster",
                    printable(job_text));

    const NamedJob job = find_named_job(*store, job_text);
    const SubmissionRecord& record = job.watch.record;
    fmt::print("job {}, {}\n", record.job_id, printable(record.job.identity.name));
    print_event(record.job.submitted,
                fmt::format("submitted, asking for {}", describe_limits(record, record.job.request)));
    for (const std::string& clause : record.explanation) print_event(record.job.submitted, printable(clause));
    print_events(load_events(*store, record.token), job);
    if (!record.watched) {
        print_runs(*store, job);
        fmt::print("It is not watched, so it is not retried.\n");
    } else if (std::any_of(job.watch.tasks.begin(), job.watch.tasks.end(),
                           [&](const Task& task) { return job.includes(task.number) && !task.concluded(); })) {
        fmt::print("It is being watched.\n");
    }
    return 0;
}

} // namespace sfit
