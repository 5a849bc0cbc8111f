#include "agent/slurm/job_output.hpp"

#include "agent/slurm/job_files.hpp"
#include "common/os/files.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>
#include <filesystem>
#include <fmt/core.h>

namespace sfit {
namespace {

std::optional<std::string> value_for(char mark, size_t width, const PatternValues& values) {
    const auto padded = [&](std::string_view number) { return fmt::format("{:0>{}}", number, width); };
    const auto index = task_index(values.id);
    switch (mark) {
    case 'A': return padded(array_id(values.id));
    case 'a': return padded(index ? std::to_string(*index) : "4294967294");
    case 'b': return padded(std::to_string(index.value_or(4) % 10));
    case 'J':
    case 'j': return padded(values.raw_id);
    case 'n':
    case 't': return padded("0");
    case 'N': return values.host;
    case 'r': return values.restarts ? std::optional(padded(std::to_string(*values.restarts))) : std::nullopt;
    case 'S': return values.sluid.empty() ? std::nullopt : std::optional(values.sluid);
    case 's': return "batch";
    case 'u': return values.user;
    case 'x': return values.name;
    case '%': return "%";
    default: return std::nullopt;
    }
}

} // namespace

std::string expand_pattern(std::string_view pattern, const PatternValues& values) {
    std::string path;
    // One backslash anywhere turns all replacement off.
    if (contains(pattern, "\\")) {
        for (size_t i = 0; i < pattern.size(); ++i)
            if (pattern[i] != '\\' || ++i < pattern.size()) path += pattern[i];
        return path;
    }
    while (contains(pattern, "%")) {
        path += take_until(pattern, '%');
        const size_t digits = std::min(pattern.find_first_not_of("0123456789"), pattern.size());
        const auto width =
            static_cast<size_t>(std::min<std::int64_t>(parse_integer(pattern.substr(0, digits)).value_or(0), 10));
        const auto value = digits < pattern.size() ? value_for(pattern[digits], width, values) : std::nullopt;
        path += value.value_or("%");
        if (value) pattern.remove_prefix(digits + 1);
    }
    return path += pattern;
}

LogPatterns patterns_of(const SubmissionRecord& record) {
    const std::string fallback = record.array.empty() ? "slurm-%j.out" : "slurm-%A_%a.out";
    return {record.output_pattern.empty() ? fallback : record.output_pattern, record.error_pattern};
}

Words log_paths(const LogPatterns& patterns, const std::string& directory, const PatternValues& values) {
    const auto path_of = [&](const std::string& pattern) -> std::string {
        std::string path = path_in(directory, expand_pattern(pattern, values));
        if (contains(path, "/.") || contains(path, "//")) path = std::filesystem::path(path).lexically_normal();
        return lower_case(pattern) == "none" || is_device(path) ? "/dev/null" : path;
    };
    Words paths{path_of(patterns.output)};
    const bool joined = holds(Words{"", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"}, patterns.error);
    if (std::string error = joined ? paths[0] : path_of(patterns.error); error != paths[0])
        paths.push_back(std::move(error));
    return paths;
}

bool has_mark(std::string_view pattern, std::string_view marks) {
    while (contains(pattern, "%") && !contains(pattern, "\\")) {
        take_until(pattern, '%');
        pattern.remove_prefix(std::min(pattern.find_first_not_of("0123456789"), pattern.size()));
        if (pattern.empty()) break;
        if (contains(marks, pattern.substr(0, 1))) return true;
        pattern.remove_prefix(1);
    }
    return false;
}

} // namespace sfit
