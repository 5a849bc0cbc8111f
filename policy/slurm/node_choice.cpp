#include "policy/slurm/node_choice.hpp"

#include "policy/slurm/gres.hpp"

#include <fmt/core.h>

#include <set>

namespace sfit {
namespace {

/// Only --gres names the resource; the values of --gpus and its like are [TYPE:]COUNT.
std::vector<Gres> gres_of_option(std::string_view option) {
    if (take_until(option, '=') == "--gres") return gres_in(option);
    std::vector<Gres> list;
    for (const std::string_view item : split(option, ',')) list.push_back(gres_in(fmt::format("gpu:{}", item))[0]);
    return list;
}

std::string option_of(std::string_view name, const std::vector<Gres>& list) {
    Words items;
    for (const Gres& gres : list)
        items.push_back(gres.text().substr(name == "--gres" ? 0 : std::min(gres.text().size(), size_t{4})));
    return fmt::format("{}={}", name, join(items, ","));
}

/// The names in a text such as (v100|a100)&ib, each with its place.
std::vector<std::string_view> names_in_text(std::string_view text) {
    constexpr std::string_view separators = " ,&|()[]*:=/";
    std::vector<std::string_view> names;
    for (size_t start = 0; (start = text.find_first_not_of(separators, start)) != std::string_view::npos;
         start += names.back().size())
        names.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    return names;
}

/// Each part between two `&` is read as a choice. That may refuse a node that Slurm would take, but not the reverse.
bool has_features(const NodeGroup& group, std::string constraint) {
    std::ranges::replace(constraint, ',', '&');
    const auto features = split(group.features, ',');
    return std::ranges::all_of(split(constraint, '&'), [&](std::string_view part) {
        return part.empty() ||
               std::ranges::any_of(names_in_text(part), [&](auto name) { return holds(features, name); });
    });
}

bool has_gres(const NodeGroup& group, const Gres& wanted, int gpus) {
    return count_in(group.gres, wanted) >= (wanted.name == "gpu" ? std::max(1, gpus) : 1);
}

bool could_run(const NodeGroup& group, const NodeNeeds& needs) {
    const int nodes = std::max(1, needs.placement.nodes);
    const auto share = [&](int count) { return (count + nodes - 1) / nodes; };
    for (const std::string& option : needs.choice.gres)
        for (const Gres& gres : gres_of_option(option))
            if (gres.count != "0" && gres.name != "none" && !has_gres(group, gres, share(needs.placement.gpus)))
                return false;
    return group.up && !(group.reserved && needs.unreserved) && group.memory >= needs.memory / nodes &&
           group.cpus >= share(needs.placement.cpus) && has_features(group, needs.choice.constraint);
}

/// A type is put wherever the owner named one. If that is nowhere, it goes where the site declares it.
Words options_for_type(const NodeChoice& choice, const std::string& type, const Words& types, bool is_gres_type) {
    std::string constraint = choice.constraint;
    const auto names = names_in_text(choice.constraint);
    for (auto name = names.rbegin(); name != names.rend(); ++name)
        if (holds(types, *name))
            constraint.replace(static_cast<size_t>(name->data() - choice.constraint.data()), name->size(), type);
    const bool by_feature = !types_named(choice.constraint, types).empty();
    Words options;
    for (const std::string& option : choice.gres) {
        auto list = gres_of_option(option);
        bool changed = false;
        for (Gres& gres : list) {
            if (gres.name != "gpu" || (gres.type.empty() && (by_feature || !is_gres_type))) continue;
            gres.type = type;
            changed = true;
        }
        if (changed) options.push_back(option_of(option.substr(0, option.find('=')), list));
    }
    if (!by_feature && options.empty()) constraint = constraint.empty() ? type : constraint + "&" + type;
    if (constraint != choice.constraint) options.push_back("--constraint=" + constraint);
    return options;
}

/// The place in `types` after the GPU that the job had: as its node shows or, if that has several, as its options say.
size_t place_after(const Site& site, const NodeChoice& choice, const std::string& node, const Words& types) {
    Words had;
    for (const NodeGroup& group : site.nodes)
        if (had.empty() && holds(hosts_in(group.names), node))
            had = types_named(group.gres + "," + group.features, types);
    if (const Words named = types_named(choice, types); had.size() != 1 && !named.empty()) had = named;
    return had.empty() ? 0 : static_cast<size_t>(std::ranges::find(types, had[0]) - types.begin()) + 1;
}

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

Words usable_nodes(const Site& site, const NodeNeeds& needs) {
    std::set<std::string> names;
    for (const Partition* partition : partitions_of(site, needs.placement))
        for (const NodeGroup& group : site.nodes)
            if (group.partition == partition->name && !partition->closed && could_run(group, needs))
                for (std::string& name : hosts_in(group.names)) names.insert(std::move(name));
    const Words required = hosts_in(needs.choice.required);
    if (!required.empty() && std::ssize(required) >= needs.placement.nodes)
        std::erase_if(names, [&](const std::string& name) { return !holds(required, name); });
    for (const std::string& name : hosts_in(needs.choice.excluded)) names.erase(name);
    return {names.begin(), names.end()};
}

NodeChoice after_move(NodeChoice choice, const GpuMove& move) {
    for (const std::string& option : move.options) {
        const std::string name = option.substr(0, option.find('=') + 1);
        if (name == "--constraint=") choice.constraint = option.substr(name.size());
        std::ranges::replace_if(
            choice.gres, [&](const std::string& own) { return own.starts_with(name); }, option);
    }
    return choice;
}

Words types_named(std::string_view text, const Words& types) {
    const auto names = names_in_text(text);
    Words named = types;
    std::erase_if(named, [&](const std::string& type) { return !holds(names, type); });
    return named;
}

Words types_named(const NodeChoice& choice, const Words& types) {
    return types_named(join(choice.gres, " ") + " " + choice.constraint, types);
}

GpuMove next_gpu(const Site& site, const NodeNeeds& needs, const GpuMove& earlier, const std::string& node,
                 const Words& types, const Words& other_partitions) {
    Words partitions = other_partitions;
    partitions.insert(partitions.begin(), "");
    const Words declared = gpu_types(site);
    for (size_t place = place_after(site, after_move(needs.choice, earlier), node, types); place < types.size();
         ++place) {
        const std::string& type = types[place];
        for (const std::string& partition : partitions) {
            GpuMove move{type, options_for_type(needs.choice, type, types, holds(declared, type)),
                         partition.empty() ? earlier.partition : partition};
            NodeNeeds moved{needs.placement, needs.memory, after_move(needs.choice, move)};
            if (!partition.empty()) moved.placement.partitions = partition;
            if (std::ssize(usable_nodes(site, moved)) >= std::max(1, needs.placement.nodes)) return move;
        }
    }
    return {};
}

Words gpu_types(const Site& site) {
    std::set<std::string> types;
    for (const NodeGroup& group : site.nodes)
        for (const Gres& gres : gres_in(group.gres))
            if (gres.name == "gpu" && !gres.type.empty()) types.insert(gres.type);
    return {types.begin(), types.end()};
}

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
