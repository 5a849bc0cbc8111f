#include "common/state/surrenders.hpp"

#include "common/os/files.hpp"

#include <fmt/core.h>

#include <set>

namespace sfit {
namespace {

void write_surrenders(const StatePaths& paths, const std::vector<Surrender>& surrenders) {
    constexpr size_t most_kept = 1000;
    std::string text;
    for (size_t i = surrenders.size() - std::min(surrenders.size(), most_kept); i < surrenders.size(); ++i)
        text += fmt::format("{} {} {}\n", surrenders[i].job_id, surrenders[i].at.time_since_epoch().count(),
                            surrenders[i].name);
    replace_file(paths.surrenders(), text);
}

} // namespace

std::vector<Surrender> read_surrenders(const StatePaths& paths) {
    const std::string text = read_private_file(paths.surrenders(), 8 << 20).value_or("");
    std::vector<Surrender> surrenders;
    for (std::string_view rest = text; !rest.empty();) {
        std::string_view line = take_until(rest, '\n');
        surrenders.push_back({std::string(take_until(line, ' ')),
                              Instant(Seconds(parse_integer(take_until(line, ' ')).value_or(0))), std::string(line)});
    }
    return surrenders;
}

void add_surrenders(const StatePaths& paths, const std::vector<Surrender>& added) {
    if (added.empty()) return;
    std::vector<Surrender> all = read_surrenders(paths);
    std::set<std::string> ids;
    for (const Surrender& known : all) ids.insert(known.job_id);
    for (const Surrender& surrender : added)
        if (ids.insert(surrender.job_id).second) all.push_back(surrender);
    write_surrenders(paths, all);
}

void remove_surrender(const StatePaths& paths, const std::string& job_id) {
    std::vector<Surrender> all = read_surrenders(paths);
    if (std::erase_if(all, [&](const Surrender& each) { return each.job_id == job_id; }) > 0)
        write_surrenders(paths, all);
}

} // namespace sfit
