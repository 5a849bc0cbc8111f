#pragma once

#include "policy/slurm/queue.hpp"
#include "policy/watch/submission_record.hpp"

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

/// Those that the job was submitted with, with Slurm's default for its output.
LogPatterns patterns_of(const SubmissionRecord& record);

/// The output file and, if it is another, the error file. What is no file, such as /dev/stdout, is /dev/null.
Words log_paths(const LogPatterns& patterns, const std::string& directory, const PatternValues& values);

/// Whether the pattern has one of these % marks.
bool has_mark(std::string_view pattern, std::string_view marks);

} // namespace sfit
