#include "policy/slurm/host_list.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

constexpr std::int64_t most_hosts = 100'000;

/// Each of the starts with each number of the ranges, such as 01-04,9, after it. False past the limit or for a mistake.
bool append_numbers(Words& starts, std::string_view ranges) {
    Words names;
    for (const std::string& start : starts)
        for (std::string_view range : split(ranges, ',')) {
            const std::string_view low = take_until(range, '-');
            const auto first = parse_integer(low);
            const auto last = range.empty() ? first : parse_integer(range);
            if (!first || !last || *last < *first || *last - *first >= most_hosts - std::ssize(names)) return false;
            for (std::int64_t step = 0; step <= *last - *first; ++step)
                names.push_back(fmt::format("{}{:0{}}", start, *first + step, low.size()));
        }
    starts = std::move(names);
    return true;
}

} // namespace

Words hosts_in(std::string_view list) {
    Words hosts;
    for (; !list.empty(); list.remove_prefix(list.empty() ? 0 : 1)) {
        Words names{""};
        while (!list.empty() && list[0] != ',' && !is_space(list[0])) {
            const size_t plain = std::min(list.find_first_of("[, \t\n\v\f\r"), list.size());
            for (std::string& name : names) name += list.substr(0, plain);
            list.remove_prefix(plain);
            if (take_prefix(list, "[") && !append_numbers(names, take_until(list, ']'))) return {};
        }
        if (!names[0].empty()) hosts.insert(hosts.end(), names.begin(), names.end());
        if (std::ssize(hosts) > most_hosts) return {};
    }
    return hosts;
}

} // namespace sfit
