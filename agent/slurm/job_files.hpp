// A job's logs and its folder. They may be on a file system that hangs, so no call here waits for long.
#pragma once

#include "policy/base/text.hpp"
#include "policy/base/units.hpp"
#include "wrapper/plan/log_fault.hpp"
#include "wrapper/plan/log_paths.hpp"

namespace sfit {

constexpr int log_tail_size = 128 << 10;

struct LogFile {
    enum Kind { regular, missing, special, out_of_sight };
    Kind kind = out_of_sight;
    std::int64_t size = 0;
    Instant modified;
    std::optional<std::string> tail; ///< its last log_tail_size bytes, if it can be read
};

LogFile read_log(const std::string& path);
/// The tail of each; empty for one that cannot be read in this time.
Words tails_of(const Words& paths, std::chrono::milliseconds patience = Seconds(5));
/// Nothing if they do not all answer in this time.
std::optional<std::vector<LogFile>> read_logs(const Words& paths, std::chrono::milliseconds patience);

std::optional<LogFault> fault_of_log(const std::string& path, int release);

/// Whether the file system that holds the path does not hang.
bool answers(const std::string& path);

bool is_text(std::string_view bytes);

/// Renames each file to NAME.attemptN, since the next attempt would empty it. Overwrites nothing,
/// and may be repeated. Returns the new names; an Error if a file stays in harm's way.
Words set_logs_aside(const Words& paths, int attempt);
/// Where that last put the log; empty if nowhere. Unlike the others, it waits for a file system that hangs.
std::string kept_log(const std::string& path, int attempt);

/// Sorted; none if the folder does not answer.
Words names_in(const std::string& folder);

/// What the files and folders that a pattern names look like now, with all that is in them or linked there.
struct FileState {
    std::uint64_t fingerprint = 0;
    Instant changed; ///< last; zero if there is no file
    bool exists = false;
};
/// Leaves out the `logs`. Nothing if the path does not answer, or has more than 100,000 entries.
std::optional<FileState> state_of(const std::string& directory, const std::string& pattern, const Words& logs);

/// True only if that is certain.
bool is_gone(const std::string& directory);

} // namespace sfit
