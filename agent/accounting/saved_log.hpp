#pragma once

#include "common/accounting/sacct_reader.hpp"
#include "policy/slurm/accounting.hpp"
#include "policy/studies/run_log.hpp"
#include <cstdint>
#include <functional>
#include <istream>
#include <optional>
#include <streambuf>
#include <string>
#include <string_view>

struct gzFile_s;

namespace sfit {

/// Reads a text file, plain or gzip, line by line or as a stream. "-" is standard input. A pipe is first copied to a
/// temporary file, so that it can be read again.
class LineReader : public std::streambuf {
public:
    static constexpr size_t longest_line = 1 << 20;

    explicit LineReader(std::string path);
    LineReader(const LineReader&) = delete;
    LineReader& operator=(const LineReader&) = delete;
    ~LineReader() override;

    /// Without its line break or a byte-order mark; valid until the next call.
    std::optional<std::string_view> next();

    /// The first character that is no space or byte-order mark; zero if none comes soon. Call it before any other.
    char first_character();

    void rewind();

    /// The share of the file read so far; zero if its size is not known.
    double progress() const;

private:
    int_type underflow() override;
    bool fill();

    std::string path_;
    gzFile_s* file_ = nullptr;
    double size_ = 0;
    std::string buffer_;
    size_t position_ = 0;
    std::int64_t lines_ = 0;
};

/// A saved log: sacct's text or JSON, or SWF, plain or gzip, told apart by content. Reading shows progress.
class SavedLog {
public:
    SavedLog(const std::string& path, bool soft_limits) : path_(path), soft_limits_(soft_limits), lines_(path) {}

    /// Reads it through, and returns whether each job came with all of its steps. If not, the next reading has them.
    bool read(const std::function<void(JobRecord&&)>& sink);

    /// Every ended attempt, once `amend` has seen it.
    RunLog load(const MemoryAccounting& accounting, const std::function<void(JobRecord&)>& amend = {});

    /// For a look at a file that may be no log. Rewind it afterwards.
    LineReader& lines() { return lines_; }

    /// Names the rows that the last reading skipped and the columns that are missing, on standard error.
    void report_skipped_rows() const;

    const SkippedRows& skipped_rows() const { return skipped_rows_; }

private:
    SkippedRows read_by_content(const std::function<void(JobRecord&&)>& sink);

    std::string path_;
    bool soft_limits_;
    LineReader lines_;
    StraySteps strays_;
    SkippedRows skipped_rows_;
    int readings_ = 0;
};

/// Every ended attempt.
RunLog load_saved_log(const std::string& path, const MemoryAccounting& accounting);

/// One run for each job, in order of submission. An Error past ten million.
std::vector<Run> read_jobs(const std::string& path, bool soft_limits);

/// Reads what `sacct --json` of Slurm 21.08 to 26.05 prints, or several such dumps one after another. It holds one job
/// at a time. A job that cannot be read is counted by its place in the dump. An Error if the text is not such JSON.
SkippedRows read_sacct_json(std::istream& input, const std::function<void(JobRecord&&)>& sink);

/// Reads the Standard Workload Format of the Parallel Workloads Archive.
class SwfReader {
public:
    /// Unless limits were soft, a run that reached its request is a timeout.
    SwfReader(std::function<void(JobRecord&&)> sink, bool soft_limits)
        : sink_(std::move(sink)), soft_limits_(soft_limits) {}

    /// Whether the line is a job in this format: eighteen numbers.
    static bool is_job(std::string_view line);

    void feed(std::string_view line);
    SkippedRows finish() const { return skipped_rows_; }

private:
    std::function<void(JobRecord&&)> sink_;
    bool soft_limits_;
    Instant origin_{Seconds(1)}; ///< the epoch itself means "never"
    SkippedRows skipped_rows_;
    std::int64_t line_ = 0;
};

} // namespace sfit
