#include "agent/accounting/saved_log.hpp"

#include "agent/output/console.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/watch/recorded_run.hpp"
#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>
#include <zlib.h>

namespace sfit {
namespace {

/// The copy has no name, and so goes when it is closed.
Descriptor copy_of_pipe(const Descriptor& pipe, const std::string& path) {
    const std::string folder = variable("TMPDIR").value_or("/tmp");
    std::string name = folder + "/sfit-XXXXXX";
    Descriptor copy(mkostemp(name.data(), O_CLOEXEC));
    if (copy) remove_file(name);
    for (std::string block = "start"; !block.empty();) {
        block = read_up_to(pipe.get(), 1 << 20);
        if (!copy || !write_all(copy.get(), block))
            throw Error("cannot copy {} to {}: {}; save it as a file, or set TMPDIR", path, folder, last_error());
    }
    lseek(copy.get(), 0, SEEK_SET);
    return copy;
}

} // namespace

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

RunLog SavedLog::load(const MemoryAccounting& accounting, const std::function<void(JobRecord&)>& amend) {
    RunLog log;
    const auto add = [&](JobRecord&& record) {
        const auto ending = recorded_ending(record);
        if (!ending) return;
        if (amend) amend(record);
        log.restarts.note(record);
        log.add(run_of(record, *ending, accounting));
    };
    while (!read(add)) log = {};
    report_skipped_rows();
    if (log.size() == 0 && skipped_rows_.skipped > 0) throw Error("{} has no job that can be read", path_);
    log.machine_cpus = skipped_rows_.machine_cpus;
    return log;
}

RunLog load_saved_log(const std::string& path, const MemoryAccounting& accounting) {
    return SavedLog(path, accounting.soft_limits).load(accounting);
}

std::vector<Run> read_jobs(const std::string& path, bool soft_limits) {
    return all_jobs(load_saved_log(path, {.soft_limits = soft_limits}));
}

LineReader::LineReader(std::string path) : path_(std::move(path)) {
    Descriptor input(path_ == "-" ? dup(STDIN_FILENO) : open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    if (!input) throw Error("cannot read {}: {}", path_, last_error());
    if (lseek(input.get(), 0, SEEK_CUR) < 0) input = copy_of_pipe(input, path_);
    struct stat status {};
    if (fstat(input.get(), &status) == 0) size_ = static_cast<double>(status.st_size);
    file_ = gzdopen(dup(input.get()), "rb");
    gzbuffer(file_, 1 << 17);
}

LineReader::~LineReader() { gzclose(file_); }

bool LineReader::fill() {
    constexpr unsigned block = 1 << 16;
    buffer_.erase(0, std::exchange(position_, 0));
    const size_t kept = buffer_.size();
    if (kept > longest_line)
        throw Error("{}:{}: the line is longer than {} bytes; is this a job log?", path_, lines_ + 1, longest_line);
    buffer_.resize(kept + block);
    const int count = gzread(file_, buffer_.data() + kept, block);
    int code = Z_OK;
    gzerror(file_, &code);
    if (code == Z_ERRNO) throw Error("cannot read {}: {}", path_, last_error());
    if (code != Z_OK) throw Error("{}: the gzip data is damaged or cut short", path_);
    buffer_.resize(kept + static_cast<size_t>(count));
    if (lines_ == 0 && (buffer_.starts_with("\xff\xfe") || buffer_.starts_with("\xfe\xff")))
        throw Error("{} is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8", path_);
    return count > 0;
}

std::optional<std::string_view> LineReader::next() {
    // A lone CR ends a line too, and either search is fast.
    const auto line_end = [&] {
        const size_t near = std::min(buffer_.find('\n', position_), buffer_.size());
        return position_ +
               std::min(std::string_view(buffer_).substr(position_, near - position_).find('\r'), near - position_);
    };
    // One byte past the break is needed to see both halves of a CRLF.
    size_t end = line_end();
    for (bool more = true; more && end + 1 >= buffer_.size(); end = line_end()) more = fill();
    if (position_ >= buffer_.size()) return std::nullopt;
    std::string_view line = std::string_view(buffer_).substr(position_, end - position_);
    position_ = std::min(buffer_.size(), end + (buffer_.compare(end, 2, "\r\n") == 0 ? 2 : 1));
    ++lines_;
    take_prefix(line, byte_order_mark);
    return line;
}

char LineReader::first_character() {
    fill();
    if (buffer_.starts_with(byte_order_mark)) position_ = byte_order_mark.size();
    const std::string_view start = trim(std::string_view(buffer_).substr(position_));
    return start.empty() ? '\0' : start[0];
}

void LineReader::rewind() {
    gzrewind(file_);
    buffer_.clear();
    position_ = 0;
    lines_ = 0;
    setg(nullptr, nullptr, nullptr);
}

LineReader::int_type LineReader::underflow() {
    if (position_ == buffer_.size() && !fill()) return traits_type::eof();
    setg(buffer_.data(), buffer_.data() + std::exchange(position_, buffer_.size()), buffer_.data() + buffer_.size());
    return traits_type::to_int_type(*gptr());
}

double LineReader::progress() const { return size_ > 0 ? static_cast<double>(gzoffset(file_)) / size_ : 0; }

} // namespace sfit
