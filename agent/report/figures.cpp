#include "agent/report/figures.hpp"

#include "common/os/system.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sfit {
namespace {

std::string format_count(std::int64_t count) { return format_quantity(static_cast<double>(count)); }

Cell efficiency(double used, double asked) {
    const double share = asked > 0 ? used / asked : -1;
    return {format_share(used, asked), share < 0                  ? Tone::plain
                                       : share < 0.2 || share > 1 ? Tone::bad
                                       : share < 0.5              ? Tone::poor
                                                                  : Tone::good};
}

Cell failure_count(std::int64_t count) { return count > 0 ? Cell{format_count(count), Tone::bad} : Cell{"-"}; }

Cell amount_cell(Resource resource, double amount) {
    return {amount <= 0 ? "-" : resource == Resource::time ? format_span(amount) : format_amount(resource, amount)};
}

} // namespace

std::string report_scope(const UsageReport& report) {
    const std::string from = format_instant(report.from).substr(0, 10);
    const std::string until = format_instant(report.until).substr(0, 10);
    return fmt::format("{} job{}{}, {}", format_count(report.total.jobs), report.total.jobs == 1 ? "" : "s",
                       report.users > 1 ? fmt::format(" of {} users", report.users) : "",
                       from == until ? "on " + from : fmt::format("from {} to {}", from, until));
}

std::vector<Headline> report_headlines(const Tally& total, double kill_budget) {
    std::vector<Headline> lines;
    const auto use = [&](const char* label, double used, double asked, const char* unit) {
        lines.push_back({label, efficiency(used, asked),
                         asked > 0 ? fmt::format("{} of the {} {} that completed jobs asked for", format_quantity(used),
                                                 format_quantity(asked), unit)
                                   : "not recorded"});
    };
    use("Time used", total.used.time, total.asked.time, "core-hours");
    use("Memory used", total.used.memory, total.asked.memory, "GiB-hours");
    use("CPUs busy", total.cpu_hours_used, total.cpu_hours_asked, "core-hours");

    const auto jobs = static_cast<double>(total.jobs);
    const std::int64_t failures =
        total.ended(Ending::out_of_memory) + total.ended(Ending::timeout) + total.ended(Ending::failed);
    lines.push_back(
        {"Failed at first",
         {format_share(static_cast<double>(failures), static_cast<double>(total.jobs - total.ended(Ending::unknown)))},
         fmt::format("{} out of memory, {} out of time, {} otherwise; {} more cancelled or interrupted",
                     format_count(total.ended(Ending::out_of_memory)), format_count(total.ended(Ending::timeout)),
                     format_count(total.ended(Ending::failed)),
                     format_count(total.ended(Ending::cancelled) + total.ended(Ending::interrupted)))});
    lines.push_back({"Rescued",
                     {format_count(total.rescued), total.rescued > 0 ? Tone::good : Tone::plain},
                     "ran out of something, and completed on a retry"});
    lines.push_back({"Core-hours saved",
                     {format_quantity(total.saved.time)},
                     fmt::format("of reservations, and {} GiB-hours, by {}; raises added {} and {}",
                                 format_quantity(total.saved.memory), counted(total.cut, "cut"),
                                 format_quantity(total.added.time), format_quantity(total.added.memory))});
    const auto kills = static_cast<double>(total.killed_by_cut);
    lines.push_back(
        {"Killed by a cut",
         {format_share(kills, jobs, 1), kills > kill_budget * jobs ? Tone::bad : Tone::good},
         fmt::format("{}, losing {} of the work; the budget is {:g}%", counted(total.killed_by_cut, "job"),
                     format_share(total.lost_to_cuts, std::max(total.core_hours, 1e-9), 1), 100 * kill_budget)});
    return lines;
}

Words report_caveats(const Tally& total) {
    Words caveats;
    if (total.beyond_memory > 0)
        caveats.push_back(fmt::format("{} completed with more memory recorded than was granted. Such a figure is "
                                      "only an upper bound, so the limit stands for it.",
                                      counted(total.beyond_memory, "job")));
    if (const std::int64_t unknown = total.ended(Ending::unknown); unknown > 0)
        caveats.push_back(
            fmt::format("The log does not say how {} ended, so their use is left out.", counted(unknown, "job")));
    return caveats;
}

FamilyTable family_table(const UsageReport& report) {
    FamilyTable table{{{{"", "USER"}, false},
                       {{"", "FAMILY"}, false},
                       {{"", "JOBS"}},
                       {{"CORE", "HOURS"}, true, 5},
                       {{"OUT OF", "MEMORY"}, true, 1},
                       {{"OUT OF", "TIME"}, true, 1},
                       {{"OTHER", "FAILED"}, true, 3},
                       {{"", "RESCUED"}, true, 4},
                       {{"MEMORY", "ASKED"}},
                       {{"", "USED"}},
                       {{"", "PEAK"}, true, 6},
                       {{"", "EFF."}, true, 7},
                       {{"TIME", "ASKED"}},
                       {{"", "USED"}},
                       {{"", "PEAK"}, true, 6},
                       {{"", "EFF."}, true, 7},
                       {{"CPUS", "ASKED"}, true, 2},
                       {{"", "BUSY"}, true, 2}}};
    for (const FamilyUsage& family : report.families) {
        const Tally& tally = family.tally;
        TableRow row{{{report.users > 1 ? family.user : "-"},
                      {family.name.empty() ? "(no name)" : family.name},
                      {format_count(tally.jobs)},
                      {format_quantity(tally.core_hours)},
                      failure_count(tally.ended(Ending::out_of_memory)),
                      failure_count(tally.ended(Ending::timeout)),
                      failure_count(tally.ended(Ending::failed)),
                      tally.rescued > 0 ? Cell{format_count(tally.rescued), Tone::good} : Cell{"-"}},
                     family.suggestion.empty() ? "" : "#SBATCH " + join(family.suggestion, " ")};
        for (const Resource resource : {Resource::memory, Resource::time}) {
            const Usage& usage = family.usage[resource];
            const Cell share = efficiency(tally.used[resource], tally.asked[resource]);
            row.cells.insert(row.cells.end(), {amount_cell(resource, usage.requested),
                                               {amount_cell(resource, usage.typical).text, share.tone},
                                               amount_cell(resource, usage.peak),
                                               share});
        }
        row.cells.push_back({format_quantity(family.cpus.requested)});
        row.cells.push_back({family.cpus.typical > 0 ? fmt::format("{:.1f}", family.cpus.typical) : "-",
                             efficiency(tally.cpu_hours_used, tally.cpu_hours_asked).tone});
        table.rows.push_back(std::move(row));
    }
    for (auto column = std::ssize(table.columns) - 1; column >= 0; --column) {
        const auto is_blank = [&](const TableRow& row) { return row.cells[static_cast<size_t>(column)].text == "-"; };
        if (!std::ranges::all_of(table.rows, is_blank)) continue;
        table.columns.erase(table.columns.begin() + column);
        for (TableRow& row : table.rows) row.cells.erase(row.cells.begin() + column);
    }
    return table;
}

} // namespace sfit
