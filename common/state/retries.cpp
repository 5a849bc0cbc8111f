#include "common/state/retries.hpp"

#include "common/os/files.hpp"
#include "policy/slurm/task_set.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

constexpr size_t largest_retries_file = 64 << 20;

std::vector<int> tasks_in_set(std::string_view set) { return parse_task_set(set).value_or(std::vector{-1}); }

} // namespace

void write_retries(const StatePaths& paths, const std::vector<RetryUnderWay>& retries) {
    std::string text;
    for (const RetryUnderWay& retry : retries)
        text +=
            fmt::format("{} {} {} {} {}\n", retry.invocation, retry.command, retry.job_id,
                        retry.started ? "started" : "waiting", retry.tasks[0] < 0 ? "-" : format_task_set(retry.tasks));
    if (text == read_file(paths.retries(), largest_retries_file).value_or("")) return;
    text.empty() ? remove_file(paths.retries()) : replace_file(paths.retries(), text);
}

std::vector<RetryUnderWay> retries_repeated_by(const StatePaths& paths, const SubmissionRecord& record) {
    const std::string text = read_private_file(paths.retries(), largest_retries_file).value_or("");
    const std::string invocation = std::to_string(record.job.identity.invocation);
    const std::string command = record.command == 0 ? "" : std::to_string(record.command);
    std::vector<RetryUnderWay> repeated;
    for (std::string_view rest = text; !rest.empty();) {
        std::string_view line = take_until(rest, '\n');
        const bool same = take_until(line, ' ') == invocation;
        if (take_until(line, ' ') != command && !same) continue;
        RetryUnderWay retry{.job_id = std::string(take_until(line, ' ')),
                            .started = take_until(line, ' ') == "started"};
        std::ranges::set_intersection(tasks_in_set(line), tasks_in_set(record.array), std::back_inserter(retry.tasks));
        if (!retry.tasks.empty()) repeated.push_back(std::move(retry));
    }
    return repeated;
}

} // namespace sfit
