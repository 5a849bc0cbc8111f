#include "agent/accounting/saved_log.hpp"

#include "agent/accounting/json_reader.hpp"
#include "agent/accounting/swf_reader.hpp"
#include "agent/output/console.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "policy/watch/recorded_run.hpp"

namespace sfit {

SkippedRows SavedLog::read_by_content(const std::function<void(JobRecord&&)>& sink) {
    constexpr size_t longest_preamble = 1000;
    Progress progress("reading " + base_name(path_));
    const auto with_progress = [&, count = 0U](JobRecord&& record) mutable {
        if (++count % 256 == 0) progress.show(lines_.progress());
        sink(std::move(record));
    };
    const auto naming_file = [&](const auto& step) {
        try {
            return step();
        } catch (const Error& error) {
            if (contains(error.what(), path_)) throw;
            throw Error("{}: {}", path_, error.what());
        }
    };
    if (lines_.first_character() == '{') {
        std::istream stream(&lines_);
        stream.exceptions(std::ios::badbit);
        return naming_file([&] { return read_sacct_json(stream, with_progress); });
    }
    Words preamble;
    const auto read_with = [&](auto reader) {
        naming_file([&] {
            for (const std::string& line : preamble) reader.feed(line);
        });
        while (const auto line = lines_.next()) reader.feed(*line);
        return reader.finish();
    };
    while (preamble.size() < longest_preamble) {
        const auto line = lines_.next();
        if (!line) break;
        preamble.emplace_back(*line);
        if (SwfReader::is_job(*line)) return read_with(SwfReader(with_progress, soft_limits_));
        if (SacctTable::from_header(*line)) return read_with(SacctReader(with_progress, &strays_));
    }
    throw Error("{} {}. This writes a good file:\n  {}", path_,
                preamble.empty() ? "is empty" : "has neither a sacct header with JobID, nor sacct's JSON, nor SWF jobs",
                good_sacct_command());
}

bool SavedLog::read(const std::function<void(JobRecord&&)>& sink) {
    if (readings_++ > 0) {
        lines_.rewind();
        strays_.start_attaching();
    }
    skipped_rows_ = read_by_content(sink);
    return readings_ > 1 || strays_.empty();
}

void SavedLog::report_skipped_rows() const {
    for (const std::string& problem : skipped_rows_.problems) warn(fmt::format("{}:{}", path_, problem));
    if (skipped_rows_.skipped > 0) warn(fmt::format("{}: skipped {}", path_, counted(skipped_rows_.skipped, "row")));
    if (!skipped_rows_.missing_columns.empty())
        warn(fmt::format("{} lacks {}, so it teaches less", path_, join(skipped_rows_.missing_columns, ", ")));
    if (skipped_rows_.steps_without_tasks > 0)
        warn(
            fmt::format("{} lacks NTasks for {}, whose MaxRSS is only one task's; no memory is cut on those jobs' word",
                        path_, counted(skipped_rows_.steps_without_tasks, "step")));
    if (skipped_rows_.skipped > 0 || !skipped_rows_.missing_columns.empty() || skipped_rows_.steps_without_tasks > 0)
        warn("this writes a good file:\n  " + good_sacct_command());
}

RunLog load_saved_log(const std::string& path, const MemoryAccounting& accounting) {
    SavedLog saved(path, accounting.soft_limits);
    RunLog log;
    const auto add = [&](JobRecord&& record) {
        const auto ending = recorded_ending(record);
        if (!ending) return;
        log.restarts.note(record);
        log.add(run_of(record, *ending, accounting));
    };
    while (!saved.read(add)) log = {};
    saved.report_skipped_rows();
    if (log.size() == 0 && saved.skipped_rows().skipped > 0) throw Error("{} has no job that can be read", path);
    log.machine_cpus = saved.skipped_rows().machine_cpus;
    return log;
}

std::vector<Run> read_jobs(const std::string& path, bool soft_limits) {
    return all_jobs(load_saved_log(path, {.soft_limits = soft_limits}));
}

} // namespace sfit
