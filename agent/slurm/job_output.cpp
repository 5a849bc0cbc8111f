#include "agent/slurm/job_output.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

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

std::optional<std::string> tail_of(const std::string& path) {
    constexpr off_t tail_size = 32 << 10;
    const Descriptor file(is_regular_file(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1);
    if (!file) return std::nullopt;
    lseek(file.get(), std::max<off_t>(0, lseek(file.get(), 0, SEEK_END) - tail_size), SEEK_SET);
    try {
        return read_up_to(file.get(), tail_size);
    } catch (const Error&) {
        return std::nullopt;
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

Words log_paths(const SubmissionRecord& record, const JobRecord& attempt) {
    const StepRecord* batch = attempt.batch_step();
    const PatternValues values{attempt.id,
                               attempt.raw_id,
                               record.job.identity.name,
                               attempt.user,
                               batch != nullptr ? batch->node_list : attempt.node_list,
                               attempt.restarts,
                               attempt.sluid};
    const std::string fallback = record.array.empty() ? "slurm-%j.out" : "slurm-%A_%a.out";
    Words paths;
    for (const std::string& pattern :
         {record.output_pattern.empty() ? fallback : record.output_pattern, record.error_pattern}) {
        std::string path =
            lower_case(pattern) == "none" ? "/dev/null" : path_in(record.directory, expand_pattern(pattern, values));
        if (!pattern.empty() && (paths.empty() || paths[0] != path)) paths.push_back(std::move(path));
    }
    return paths;
}

std::optional<std::string> read_log_tails(const Words& paths) {
    auto last = tail_of(paths.back());
    if (!last || paths.size() == 1) return last;
    return tail_of(paths.front()).value_or("") + "\n" + *last;
}

Words set_logs_aside(const Words& paths, int attempt) {
    Words kept;
    for (const std::string& link : paths) {
        const std::string path = resolved_path(link);
        if (!is_regular_file(path)) continue;
        std::string target = fmt::format("{}.attempt{}", path, attempt);
        for (int copy = 2; modified_at(target); ++copy) target = fmt::format("{}.attempt{}.{}", path, attempt, copy);
        if (std::rename(path.c_str(), target.c_str()) != 0)
            throw Error("cannot keep the log {}: {}", path, last_error());
        kept.push_back(std::move(target));
    }
    return kept;
}

} // namespace sfit
