#include "agent/accounting/task_files.hpp"

#include "agent/accounting/task_table.hpp"
#include "common/os/error.hpp"

namespace sfit {
namespace {

using UnitSizes = std::map<std::string, double, std::less<>>;

/// A decimal comma is taken unless it could also divide thousands.
std::optional<double> figure_in(std::string text) {
    if (const size_t comma = text.find(','); comma != std::string::npos && comma + 4 != text.size()) text[comma] = '.';
    const auto figure = parse_number(text);
    return figure >= 0.0 ? figure : std::nullopt;
}

/// The sum of the cell's figures, each with its unit, as in "1h 2m 3s" or "1.2 GB". Zero if the cell has no value.
double amount_in_cell(const TaskRow& row, std::string_view column, const UnitSizes& units) {
    constexpr double largest = 1e10;
    const std::string cell = lower_case(row[column]);
    double sum = 0;
    for (std::string_view rest = cell; !rest.empty();) {
        const auto take = [&](size_t length) {
            const std::string_view part = rest.substr(0, length);
            rest = trim(rest.substr(part.size()));
            return trim(part);
        };
        const auto figure = figure_in(std::string(take(rest.find_first_not_of("0123456789.,e+"))));
        const auto unit = units.find(take(rest.find_first_of("0123456789")));
        const bool is_clear = figure && unit != units.end() && (!unit->first.empty() || (sum == 0 && rest.empty()));
        if (!is_clear || (sum += *figure * unit->second) > largest)
            throw Error("cannot read {} \"{}\"; use the file as its workflow manager wrote it", column,
                        printable(row[column]));
    }
    return sum;
}

/// Zero only if the cell has no value.
Seconds time_in_cell(const TaskRow& row, std::string_view column, const UnitSizes& units) {
    const double seconds = std::max(std::ceil(amount_in_cell(row, column, units)), 1.0);
    return Seconds(row[column].empty() ? 0 : std::llround(seconds));
}

// Under trace.raw, figures have no unit.
Seconds trace_time(const TaskRow& row, std::string_view column) {
    static const UnitSizes units{{"", 1e-3}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    return time_in_cell(row, column, units);
}

Mebibytes trace_memory(const TaskRow& row, std::string_view column) {
    static const UnitSizes units{{"", 0x1p-20}, {"b", 0x1p-20}, {"kb", 0x1p-10},
                                 {"mb", 1},     {"gb", 0x1p10}, {"tb", 0x1p20}};
    return {amount_in_cell(row, column, units)};
}

/// 137 is SIGKILL, with which the kernel ends a task that is out of memory. 140 is the SIGUSR2 that Nextflow has Slurm
/// send before the time limit.
Ending trace_ending(const TaskRow& row) {
    const std::string status = lower_case(row["status"]);
    const auto code = parse_number(row["exit"]);
    if (status == "completed" || status == "cached") return Ending::completed;
    if (holds(std::array{"aborted", "new", "submitted", "running"}, status)) return Ending::cancelled;
    if (!status.empty() && status != "failed") throw Error("\"{}\" is no status of a task", printable(row["status"]));
    if (code == 137.0) return Ending::out_of_memory;
    if (code == 140.0) return Ending::timeout;
    const bool tells = row.cells.contains("status") || row.cells.contains("exit");
    return !tells || (status.empty() && code == 0.0) ? Ending::completed : Ending::failed;
}

Instant trace_end(const TaskRow& row, Seconds elapsed, TimestampReader& timestamps) {
    constexpr size_t digits_of_seconds = 10;
    for (const std::string_view column : {"complete", "start", "submit"}) {
        std::string_view text = row[column];
        text = all_digits(text) ? text.substr(0, digits_of_seconds) : take_until(text, '.');
        if (const Instant at = timestamps.read(text).value_or(Instant{}); at != Instant{})
            return column == "complete" ? at : at + elapsed;
    }
    return {};
}

Run run_of_trace(const TaskRow& row, TimestampReader& timestamps) {
    const std::string task = fmt::format("{}\n{}\n{}", row["process"], row["name"], row["tag"]);
    Run run{.id = std::string(row["native_id"]), .ending = trace_ending(row)};
    Identity& identity = run.job.identity;
    identity.name = row["process"].empty() ? row["name"].substr(0, row["name"].find(" (")) : row["process"];
    if (identity.name.empty()) throw Error("the task has no name");
    if (!row["name"].empty() || !row["tag"].empty()) identity.invocation = fingerprint(task);
    run.job.partition = row["queue"];
    run.granted = {trace_time(row, "time"), trace_memory(row, "memory")};
    // The duration includes the wait in the queue.
    run.elapsed = trace_time(row, row.cells.contains("realtime") ? "realtime" : "duration");
    if (run.ending == Ending::timeout) run.elapsed = std::max(run.elapsed, run.granted.time);
    run.peak.total = run.peak.least = std::max(trace_memory(row, "peak_rss"), trace_memory(row, "rss"));
    if (identity.invocation != 0 || !row["hash"].empty())
        identity.program =
            fingerprint(fmt::format("{} {} {} {}", task, row["hash"], run.elapsed.count(), run.peak.total.count));
    run.ended = trace_end(row, run.elapsed, timestamps);
    return run;
}

Run run_of_benchmark(const TaskRow& row) {
    static const UnitSizes plain{{"", 1}};
    const Mebibytes peak{amount_in_cell(row, "max_rss", plain)};
    return {.job = {.identity = {.name = std::string(row["rule_name"])}},
            .elapsed = time_in_cell(row, "s", plain),
            .peak = {peak, peak},
            .ending = Ending::completed};
}

} // namespace

std::optional<std::vector<Run>> read_nextflow_trace(LineReader& lines, const std::string& path) {
    const auto is_header = [](const TaskRow& row) {
        const auto has = [&](const char* column) { return row.cells.contains(column); };
        return (has("name") || has("process")) &&
               std::ranges::any_of(std::array{"peak_rss", "rss", "realtime", "duration", "task_id", "hash"}, has);
    };
    std::vector<Run> runs;
    TimestampReader timestamps;
    const auto add = [&](const TaskRow& row) { runs.push_back(run_of_trace(row, timestamps)); };
    return read_task_table(lines, path, is_header, add) ? std::optional(std::move(runs)) : std::nullopt;
}

std::optional<std::vector<Run>> read_snakemake_benchmark(LineReader& lines, const std::string& path) {
    const auto is_header = [](const TaskRow& row) {
        return row.cells.contains("s") && (row.cells.contains("max_rss") || row.cells.contains("h:m:s"));
    };
    std::vector<Run> runs;
    const auto add = [&](const TaskRow& row) { runs.push_back(run_of_benchmark(row)); };
    return read_task_table(lines, path, is_header, add) ? std::optional(std::move(runs)) : std::nullopt;
}

} // namespace sfit
