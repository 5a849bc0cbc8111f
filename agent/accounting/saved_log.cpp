#include "agent/accounting/saved_log.hpp"

#include "agent/accounting/line_reader.hpp"
#include "agent/accounting/swf_reader.hpp"
#include "agent/output/console.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "policy/recovery/diagnosis.hpp"

#include <unordered_set>

namespace sfit {

SkippedRows read_saved_log(const std::string& path, bool soft_limits, const std::function<void(JobRecord&&)>& sink) {
    constexpr size_t longest_preamble = 1000;
    LineReader lines(path);
    Progress progress("reading " + base_name(path));
    Words preamble;
    const auto read_with = [&](auto reader) {
        try {
            for (const std::string& line : preamble) reader.feed(line);
        } catch (const Error& error) {
            throw Error("{}: {}", path, error.what());
        }
        for (size_t count = 0; const auto line = lines.next(); ++count) {
            reader.feed(*line);
            if (count % 4096 == 0) progress.show(lines.progress());
        }
        return reader.finish();
    };
    while (preamble.size() < longest_preamble) {
        const auto line = lines.next();
        if (!line) break;
        preamble.emplace_back(*line);
        if (SwfReader::is_job(*line)) return read_with(SwfReader(sink, soft_limits));
        if (SacctTable::from_header(*line)) return read_with(SacctReader(sink));
    }
    throw Error("{} {}. This writes a good file:\n  {}", path,
                preamble.empty() ? "is empty" : "has neither a sacct header with JobID nor SWF jobs",
                good_sacct_command());
}

void report_skipped_rows(const std::string& path, const SkippedRows& skipped_rows) {
    for (const std::string& problem : skipped_rows.problems) warn(fmt::format("{}:{}", path, problem));
    if (skipped_rows.skipped > 0) warn(fmt::format("{}: skipped {}", path, counted(skipped_rows.skipped, "row")));
    if (!skipped_rows.missing_columns.empty())
        warn(fmt::format("{} lacks {}, so it teaches less", path, join(skipped_rows.missing_columns, ", ")));
    if (skipped_rows.steps_without_tasks > 0)
        warn(
            fmt::format("{} lacks NTasks for {}, whose MaxRSS is only one task's; no memory is cut on those jobs' word",
                        path, counted(skipped_rows.steps_without_tasks, "step")));
    if (skipped_rows.skipped > 0 || !skipped_rows.missing_columns.empty() || skipped_rows.steps_without_tasks > 0)
        warn("this writes a good file:\n  " + good_sacct_command());
}

SavedLog load_saved_log(const std::string& path, bool soft_limits) {
    constexpr size_t most_jobs_in_memory = 10'000'000;
    std::vector<Run> runs;
    std::unordered_set<std::uint64_t> seen;
    const SkippedRows skipped_rows = read_saved_log(path, soft_limits, [&](JobRecord&& record) {
        const auto ending = recorded_ending(record);
        const auto key = fingerprint(record.id) +
                         0x9e3779b97f4a7c15 * static_cast<std::uint64_t>(record.submitted.time_since_epoch().count());
        if (runs.size() == most_jobs_in_memory)
            throw Error("{} has over {} jobs, the most that this command holds; give it a part", path,
                        most_jobs_in_memory);
        if (ending && seen.insert(key).second) runs.push_back(run_of(record, *ending, {.soft_limits = soft_limits}));
    });
    report_skipped_rows(path, skipped_rows);
    if (runs.empty() && skipped_rows.skipped > 0) throw Error("{} has no job that can be read", path);
    return {std::move(runs), skipped_rows.machine_cpus};
}

std::vector<Run> read_runs(const std::string& path, bool soft_limits) { return load_saved_log(path, soft_limits).runs; }

} // namespace sfit
