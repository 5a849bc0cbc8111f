#include "policy/slurm/task_set.hpp"

#include "policy/base/job.hpp"

#include <fmt/core.h>

#include <map>

namespace sfit {
namespace {

constexpr std::int64_t largest_index = 4'000'000; // Slurm's greatest MaxArraySize

} // namespace

std::optional<std::vector<int>> parse_task_set(std::string_view text) {
    text = text.substr(0, text.find('%'));
    if (take_prefix(text, "[")) text = text.substr(0, text.find(']'));
    std::vector<bool> chosen;
    std::int64_t named = 0;
    for (std::string_view item : split(text, ',')) {
        std::string_view range = take_until(item, ':');
        const auto first = parse_integer(take_until(range, '-'));
        const auto last = range.empty() ? first : parse_integer(range);
        const auto step = item.empty() ? 1 : parse_integer(item).value_or(0);
        if (!first || !last || *first > *last || *last > largest_index || step < 1 || step > largest_index)
            return std::nullopt;
        if ((named += (*last - *first) / step + 1) > largest_index + 1) return std::nullopt;
        chosen.resize(std::max(chosen.size(), static_cast<size_t>(*last) + 1));
        for (auto index = *first; index <= *last; index += step) chosen[static_cast<size_t>(index)] = true;
    }
    std::vector<int> indices;
    for (size_t index = 0; index < chosen.size(); ++index)
        if (chosen[index]) indices.push_back(static_cast<int>(index));
    return indices;
}

bool is_stepped(const std::vector<int>& indices) {
    constexpr size_t fewest = 5;
    if (indices.size() < fewest) return false;
    const int step = indices[1] - indices[0];
    return step > 1 &&
           std::ranges::adjacent_find(indices, [&](int a, int b) { return b - a != step; }) == indices.end();
}

std::string format_task_set(const std::vector<int>& indices) {
    Words ranges;
    for (size_t first = 0, last = 0; first < indices.size(); first = ++last) {
        while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
        ranges.push_back(first == last ? std::to_string(indices[first])
                                       : fmt::format("{}-{}", indices[first], indices[last]));
    }
    return join(ranges, ",");
}

std::optional<int> task_index(std::string_view id) {
    take_until(id, '_');
    const auto index = parse_integer(id);
    if (!index || *index < 0 || *index > largest_index) return std::nullopt;
    return static_cast<int>(*index);
}

std::vector<int> numbers_in_id(std::string_view id) {
    const size_t bracket = id.find('[');
    if (bracket == std::string_view::npos) return {task_index(id).value_or(-1)};
    return parse_task_set(id.substr(bracket)).value_or(std::vector<int>{});
}

std::string JobId::text() const {
    if (tasks.size() <= 1) return id_with_task(job, tasks.empty() ? -1 : tasks[0]);
    return fmt::format("{}_[{}]", job, format_task_set(tasks));
}

std::optional<JobId> parse_job_id(std::string_view text) {
    const std::string_view number = text.substr(0, text.find_first_of("_+"));
    if (!all_digits(number) || number.size() > 10) return std::nullopt;
    text.remove_prefix(number.size());
    const std::string job = std::to_string(parse_integer(number).value_or(0));
    if (text.empty() || (text[0] == '+' && all_digits(text.substr(1)))) return JobId{job + std::string(text)};
    const auto tasks = take_prefix(text, "_") ? parse_task_set(text) : std::nullopt;
    return tasks ? std::optional(JobId{job, *tasks}) : std::nullopt;
}

std::vector<std::string> id_expressions(const std::vector<std::string>& ids) {
    constexpr size_t longest_list = 8000; // characters; far below the kernel's limit on one argument
    constexpr std::ptrdiff_t most_indices = 10000;
    Words expressions;
    std::map<std::string_view, std::vector<int>> arrays;
    for (const std::string& id : ids) {
        if (const auto index = task_index(id))
            arrays[array_id(id)].push_back(*index);
        else if (expressions.empty() || expressions.back().size() > longest_list)
            expressions.push_back(id);
        else
            expressions.back() += "," + id;
    }
    for (auto& [array, indices] : arrays) {
        std::ranges::sort(indices);
        for (auto first = indices.begin(); first != indices.end();) {
            const auto last = first + std::min(most_indices, indices.end() - first);
            expressions.push_back(fmt::format("{}_[{}]", array, format_task_set({first, last})));
            first = last;
        }
    }
    return expressions;
}

} // namespace sfit
