#pragma once

#include "common/state/records.hpp"
#include "policy/slurm/accounting.hpp"

namespace sfit {

/// That which first filled in %r and %S.
constexpr int first_release_naming_attempts = 2511;

/// What Slurm puts in place of the % marks of an --output pattern.
struct PatternValues {
    std::string id; ///< 123 or 123_4
    std::string raw_id;
    std::string name;
    std::string user;
    std::string host;
    std::optional<int> restarts; ///< nothing for a Slurm that leaves %r as it is
    std::string sluid;           ///< likewise empty for %S
};
std::string expand_pattern(std::string_view pattern, const PatternValues& values);

/// The attempt's output file and, if it is another, its error file.
Words log_paths(const SubmissionRecord& record, const JobRecord& attempt);

/// The ends of the files, joined. Nothing if the last, where Slurm writes, cannot be read.
std::optional<std::string> read_log_tails(const Words& paths);

/// Renames each file to NAME.attemptN, since the next attempt would empty it. Overwrites nothing,
/// and may be repeated. Returns the new names; an Error if a file stays in harm's way.
Words set_logs_aside(const Words& paths, int attempt);

} // namespace sfit
