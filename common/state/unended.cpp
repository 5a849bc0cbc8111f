#include "common/state/unended.hpp"

#include "common/os/files.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdio>

namespace sfit {

std::string record_name(const SubmissionRecord& record) {
    const Job& job = record.job;
    std::string name = fmt::format("{}-{}", job.submitted.time_since_epoch().count(), record.token);
    if (!all_digits(record.job_id) || job.identity.application == 0) return name;
    return fmt::format("{}-{}-{}-{:x}-{:x}", name, record.job_id, job.array_size, job.identity.application,
                       job.identity.program);
}

std::optional<UnendedJob> unended_job_named(const std::string& name) {
    const auto parts = split(std::string_view(name).substr(0, name.find('.')), '-');
    if (parts.size() != 6 || !all_digits(parts[2])) return std::nullopt;
    const auto number = []<typename Number>(std::string_view text, Number value, int base) {
        std::from_chars(text.data(), text.data() + text.size(), value, base);
        return value;
    };
    return UnendedJob{.name = name,
                      .submitted = Instant(Seconds(number(parts[0], std::int64_t{0}, 10))),
                      .token = std::string(parts[1]),
                      .job_id = std::string(parts[2]),
                      .tasks = number(parts[3], 1, 10),
                      .application = number(parts[4], std::uint64_t{0}, 16),
                      .program = number(parts[5], std::uint64_t{0}, 16)};
}

std::vector<UnendedJob> unended_in(const std::string& folder) {
    std::vector<UnendedJob> jobs;
    for (const std::string& name : list_folder(folder))
        if (auto job = unended_job_named(name)) jobs.push_back(std::move(*job));
    return jobs;
}

void retire_spooled(const StatePaths& paths, const std::string& name) {
    const std::string spooled = path_in(paths.spool(), name);
    if (unended_job_named(name)) {
        make_folder(paths.unended());
        if (std::rename(spooled.c_str(), path_in(paths.unended(), name).c_str()) == 0) return;
    }
    remove_file(spooled);
}

} // namespace sfit
