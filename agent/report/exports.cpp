#include "agent/report/formats.hpp"

namespace sfit {
namespace {

Json rounded(double amount) { return std::round(amount * 1e4) / 1e4; }
Json known(double amount) { return amount > 0 ? rounded(amount) : Json(); }
Json share_json(double part, double whole) { return whole > 0 ? rounded(part / whole) : Json(); }

Json tally_json(const Tally& tally) {
    Json json{{"jobs", tally.jobs}};
    for (const Ending ending : {Ending::completed, Ending::out_of_memory, Ending::timeout, Ending::failed,
                                Ending::cancelled, Ending::interrupted, Ending::unknown})
        json[std::string(name_of(ending))] = tally.ended(ending);
    json.update({{"rescued", tally.rescued},
                 {"cut", tally.cut},
                 {"killed_by_cut", tally.killed_by_cut},
                 {"core_hours", rounded(tally.core_hours)},
                 {"core_hours_saved", rounded(tally.saved.time)},
                 {"gib_hours_saved", rounded(tally.saved.memory)},
                 {"core_hours_added", rounded(tally.added.time)},
                 {"gib_hours_added", rounded(tally.added.memory)},
                 {"time_efficiency", share_json(tally.used.time, tally.asked.time)},
                 {"memory_efficiency", share_json(tally.used.memory, tally.asked.memory)},
                 {"cpu_efficiency", share_json(tally.cpu_hours_used, tally.cpu_hours_asked)}});
    return json;
}

Json family_json(const FamilyUsage& family) {
    Json json{{"user", family.user}, {"family", family.name}};
    json.update(tally_json(family.tally));
    for (const auto& [name, usage] :
         {std::pair{"memory_mb", family.usage.memory}, {"seconds", family.usage.time}, {"cpus", family.cpus}}) {
        json[fmt::format("requested_{}", name)] = known(usage.requested);
        json[fmt::format("used_{}", name)] = known(usage.typical);
        json[fmt::format("peak_{}", name)] = known(usage.peak);
    }
    json["suggested_header"] = family.suggestion.empty() ? Json() : Json("#SBATCH " + join(family.suggestion, " "));
    return json;
}

std::string csv_cell(const Json& value) {
    if (!value.is_string()) return value.is_null() ? "" : value.dump();
    const std::string text = printable(value.get<std::string>());
    const std::string_view start = trim(text).substr(0, 1);
    std::string cell = !start.empty() && contains("=+-@", start) ? "\"'" : "\"";
    for (const char c : text) cell += c == '"' ? std::string("\"\"") : std::string(1, c);
    return cell + '"';
}

} // namespace

Json report_json(const UsageReport& report, double kill_budget) {
    Json families = Json::array();
    for (const FamilyUsage& family : report.families) families.push_back(family_json(family));
    const Tally& total = report.total;
    const auto moment = [&](Instant instant) {
        return total.jobs > 0 ? Json(instant.time_since_epoch().count()) : Json();
    };
    return {{"from", moment(report.from)},
            {"until", moment(report.until)},
            {"users", report.users},
            {"kill_rate", share_json(static_cast<double>(total.killed_by_cut), static_cast<double>(total.jobs))},
            {"lost_work", share_json(total.lost_to_cuts, total.core_hours)},
            {"kill_budget", kill_budget},
            {"total", tally_json(total)},
            {"families", families}};
}

std::string report_csv(const UsageReport& report) {
    Words names;
    const Json blank = family_json({});
    for (const auto& member : blank.items()) names.push_back(member.key());
    std::string text = join(names, ",") + "\n";
    for (const FamilyUsage& family : report.families) {
        Words cells;
        for (const Json& value : family_json(family)) cells.push_back(csv_cell(value));
        text += join(cells, ",") + "\n";
    }
    return text;
}

} // namespace sfit
