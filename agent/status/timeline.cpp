#include "agent/status/timeline.hpp"

#include "agent/output/console.hpp"
#include "agent/store/run_table.hpp"
#include "agent/words/reasons.hpp"
#include "common/os/system.hpp"
#include "common/state/measurements.hpp"
#include "wrapper/plan/notes.hpp"

#include <fmt/core.h>

#include <utility>

namespace sfit {
namespace {

/// Tasks to which the same thing happened share a line, where that keeps each task's events in order.
void print_events(const std::vector<Event>& events, const JobId& id) {
    struct Line {
        const Event* first;
        std::vector<int> tasks;
    };
    std::vector<Line> lines;
    // Both count from one, so that zero is none.
    std::map<std::string_view, size_t> last_line_saying;
    std::map<int, size_t> last_line_of_task;
    for (const Event& event : events) {
        if (event.number >= 0 && !id.includes(event.number)) continue;
        if (event.number < 0 || id.tasks.size() == 1) {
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

/// Of a large array, only the last few.
void print_runs(Store& store, const SubmissionRecord& record, const JobId& id, bool verbose) {
    constexpr std::ptrdiff_t most_runs = 10;
    std::vector<Run> runs = runs_of_submission(store, record.token, record.job_id);
    std::erase_if(runs, [&](const Run& run) { return !id.includes(task_index(run.id).value_or(-1)); });
    if (!verbose) runs.erase(runs.begin(), runs.end() - std::min(std::ssize(runs), most_runs));
    for (const Run& run : runs) {
        const Evidence memory = evidence_of(run, Resource::memory);
        print_event(
            run.ended,
            fmt::format("job {} {} after {}{}", run.id, phrase_for(run.ending), format_time(run.elapsed),
                        memory.lower > 0 || memory.is_bounded()
                            ? fmt::format(", needing {} of memory", format_evidence(Resource::memory, memory, record))
                            : ""));
    }
}

/// The task's latest attempt, if it is still running or the history does not have it yet.
std::optional<Run> unstored_run(const StatePaths& paths, const SubmissionRecord& record, const RecentTask& task,
                                const std::vector<Run>& stored) {
    if (task.queued == nullptr && task.attempt == nullptr) return std::nullopt;
    const auto measurements =
        read_measurements(paths, task.queued != nullptr ? task.queued->raw_id : task.attempt->raw_id);
    if (measurements.empty() || measurements.back().started < record.job.submitted - clock_skew) return std::nullopt;
    const Measurement& last = measurements.back();
    const Instant started = task.queued != nullptr ? task.queued->started : task.attempt->started;
    if (started == Instant{} || last.started + last.elapsed < started ||
        std::ranges::count(stored, started, &Run::started) > 0)
        return std::nullopt;
    const Resources& granted =
        task.task != nullptr && task.task->limits.memory ? task.task->limits : record.granted_to(task.number);
    return Run{.granted = granted,
               .elapsed = last.elapsed,
               .peak = Peak{.curve = last.curve} * std::max(1, record.placement.nodes),
               .attempt = task.task != nullptr ? task.task->attempt : static_cast<int>(stored.size()) + 1};
}

} // namespace

void print_event(Instant at, const std::string& text) {
    constexpr size_t indent = 23;
    std::string margin = format_instant(at) + "  ";
    for (const auto line : split(text, '\n'))
        print_wrapped(std::exchange(margin, std::string(indent, ' ')) += line, indent);
}

void print_timeline(Store& store, const SubmissionRecord& record, const JobId& id, bool verbose) {
    Resources stated = record.job.request;
    for (const Resource resource : all_resources)
        if (record.job.unstated[resource]) stated.set(resource, 0);
    print_event(record.job.submitted, fmt::format("submitted, asking for {}", describe_limits(record, stated)));
    for (const std::string& clause : record.explanation) print_event(record.job.submitted, printable(clause));
    print_events(load_events(store, record.token, verbose), id);
    if (!record.watched) print_runs(store, record, id, verbose);
}

std::string curve_blocks(const std::vector<float>& curve, Mebibytes top) {
    constexpr std::array blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    constexpr size_t widest = 32;
    const size_t per_block = (curve.size() + widest - 1) / widest;
    std::string line;
    for (size_t first = 0; first < curve.size(); first += per_block) {
        double most = 0;
        for (size_t i = first; i < std::min(first + per_block, curve.size()); ++i)
            most = std::max<double>(most, curve[i]);
        const double height = std::floor(blocks.size() * most / std::max(top.count, 1.0));
        line += blocks.at(static_cast<size_t>(std::clamp(height, 0.0, blocks.size() - 1.0)));
    }
    return line;
}

void print_memory_curves(Store& store, const RecentJob& job, const RecentTask& task) {
    constexpr std::ptrdiff_t most_shown = 5;
    if (job.record == nullptr || !job.record->measured) return;
    const SubmissionRecord& record = *job.record;
    std::vector<Run> runs = runs_of_submission(store, record.token, record.job_id);
    std::erase_if(runs, [&](const Run& run) { return task_index(run.id).value_or(-1) != task.number; });
    if (auto latest = unstored_run(store.paths(), record, task, runs)) runs.push_back(std::move(*latest));
    std::erase_if(runs, [](const Run& run) { return run.peak.curve.empty(); });
    if (runs.empty()) {
        // A job may end before its probe has started.
        const bool had_time = task.attempt != nullptr && task.attempt->elapsed >= Seconds(3);
        if (had_time && (task.standing == Standing::failed || task.standing == Standing::completed))
            print_wrapped(fmt::format("It was to be measured, but the probe wrote nothing; its node needs sfit's "
                                      "programs, and must be able to write to {}.",
                                      store.paths().measured()));
        return;
    }
    // The first sample is from before the script has done anything.
    std::erase_if(runs, [](const Run& run) { return run.peak.curve.size() == 1; });
    if (runs.empty()) return;
    runs.erase(runs.begin(), runs.end() - std::min(std::ssize(runs), most_shown));
    fmt::print("\n");
    print_wrapped(fmt::format("{} memory over the run, without page cache{}:",
                              task.number < 0 ? "Its" : fmt::format("Task {}'s", task.number),
                              record.placement.nodes > 1 ? ", on its first node" : ""));
    for (const Run& run : runs) {
        const Mebibytes peak{std::ranges::max(run.peak.curve)};
        const auto amount = [&](Mebibytes size) { return format_limit(Resource::memory, size.count, record); };
        print_wrapped(
            fmt::format("  {}{} {}{} in {}", runs.back().attempt > 1 ? fmt::format("attempt {}: ", run.attempt) : "",
                        curve_blocks(run.peak.curve, std::max(peak, run.granted.memory)), amount(peak),
                        run.granted.memory ? " of " + amount(run.granted.memory) : "", format_time(run.elapsed)),
            4);
    }
}

} // namespace sfit
