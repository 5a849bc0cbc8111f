#include "agent/site_query.hpp"

#include "agent/sacct_reader.hpp"
#include "agent/slurm_command.hpp"
#include "common/system.hpp"

#include <algorithm>
#include <map>

namespace sfit {
namespace {

using Pairs = std::map<std::string_view, std::string_view>;

Seconds duration_or_none(std::string_view text) { return parse_duration(text).value_or(Seconds(0)); }
Mebibytes size_or_none(std::string_view text) { return parse_size(text, {1}).value_or(Mebibytes{}); }
int count_or_none(std::string_view text) {
    return static_cast<int>(std::clamp<std::int64_t>(parse_integer(text).value_or(0), 0, 1 << 24));
}

std::optional<MemoryLimit> memory_limit(std::string_view per_cpu, std::string_view per_node) {
    if (const Mebibytes size = size_or_none(per_cpu)) return MemoryLimit{MemoryForm::per_cpu, size};
    if (const Mebibytes size = size_or_none(per_node)) return MemoryLimit{MemoryForm::per_node, size};
    return std::nullopt;
}

Partition parse_partition(std::string_view line, std::string_view config) {
    Pairs pairs;
    for (std::string_view word : split_words(line)) {
        const std::string_view key = take_until(word, '=');
        pairs.emplace(key, word);
    }
    const auto memory = [&](const std::string& prefix) {
        const std::string per_cpu = prefix + "MemPerCPU";
        const std::string per_node = prefix + "MemPerNode";
        const auto own = [&](const std::string& key) { return pairs.contains(key) ? pairs.at(key) : ""; };
        const auto limit = memory_limit(own(per_cpu), own(per_node));
        return limit ? limit : memory_limit(config_value(config, per_cpu), config_value(config, per_node));
    };
    return {.name = std::string(pairs["PartitionName"]),
            .is_default = pairs["Default"] == "YES",
            .whole_nodes = pairs["OverSubscribe"] == "EXCLUSIVE" || pairs["Exclusive"] == "NODE" ||
                           config_value(config, "SelectType") == "select/linear",
            .has_gpu_defaults =
                contains(pairs["JobDefaults"], "PerGPU") || contains(config_value(config, "JobDefaults"), "PerGPU"),
            .default_time = duration_or_none(pairs["DefaultTime"]),
            .max_time = duration_or_none(pairs["MaxTime"]),
            .default_memory = memory("Def"),
            .max_memory = memory("Max"),
            .qos = pairs["QoS"] == "N/A" ? "" : std::string(pairs["QoS"])};
}

void add_nodes(Site& site, std::string_view text) {
    for (std::string_view line : split(text, '\n')) {
        const std::string_view name = take_until(line, '|');
        const Mebibytes memory = size_or_none(take_until(line, '|'));
        for (Partition& partition : site.partitions) {
            if (partition.name != name || !memory) continue;
            auto& sizes = partition.node_mebibytes;
            if (!std::binary_search(sizes.begin(), sizes.end(), memory.count))
                sizes.insert(std::upper_bound(sizes.begin(), sizes.end(), memory.count), memory.count);
            partition.node_cpus = std::max(partition.node_cpus, count_or_none(line));
        }
    }
}

/// From MaxWall|MaxTRESPerNode|lists... No job can run that alone exceeds a per-user or group limit, so those count
/// too.
Quota parse_quota(std::string_view line) {
    Quota quota{.time = duration_or_none(take_until(line, '|'))};
    quota.memory_per_node = size_or_none(tres_value(take_until(line, '|'), "mem"));
    for (const std::string_view list : split(line, '|')) {
        const Mebibytes memory = size_or_none(tres_value(list, "mem"));
        const int cpus = count_or_none(tres_value(list, "cpu"));
        if (memory && (!quota.memory || memory < quota.memory)) quota.memory = memory;
        if (cpus > 0 && (quota.cpus == 0 || cpus < quota.cpus)) quota.cpus = cpus;
    }
    return quota;
}

Seconds sampling_interval(std::string_view frequency) {
    const auto seconds =
        parse_integer(contains(frequency, "=") ? tres_value(frequency, "task") : frequency).value_or(30);
    // At zero, memory is sampled only as a job ends.
    return seconds > 0 ? Seconds(seconds) : std::chrono::days(3650);
}

bool has_accounting(std::string_view config) {
    return contains(config_value(config, "AccountingStorageType"), "slurmdbd");
}

} // namespace

std::string config_value(std::string_view config, std::string_view key) {
    while (!config.empty()) {
        std::string_view line = take_until(config, '\n');
        if (trim(take_until(line, '=')) == key) return std::string(trim(line));
    }
    return {};
}

SiteText query_site() {
    SiteText text{.config = ask_slurm({"scontrol", "show", "config"}),
                  .partitions = ask_slurm({"scontrol", "--all", "--oneliner", "show", "partition"}),
                  .nodes = ask_slurm({"sinfo", "--all", "--noheader", "--exact", "--format=%R|%m|%c"})};
    const std::string enforced = config_value(text.config, "AccountingStorageEnforce");
    if (!has_accounting(text.config) || !(contains(enforced, "limits") || contains(enforced, "safe"))) return text;
    const auto list = [](Words words) {
        words.insert(words.begin(), {"sacctmgr", "--noheader", "--parsable2", "show"});
        return ask_slurm(words);
    };
    const std::string cluster = "cluster=" + config_value(text.config, "ClusterName");
    text.qos = list({"qos", "format=Name,MaxWall,MaxTRESPerNode,MaxTRES,MaxTRESPerUser,MaxTRESPerAccount,GrpTRES"});
    text.associations = list({"association", "user=" + user_name(), cluster,
                              "format=Account,Partition,DefaultQOS,MaxWall,MaxTRESPerNode,MaxTRES,GrpTRES"});
    text.default_account = list({"user", user_name(), cluster, "format=DefaultAccount"});
    return text;
}

Site parse_site(const SiteText& text) {
    const auto value = [&](std::string_view key) { return config_value(text.config, key); };
    const std::string age = value("MinJobAge");
    std::string_view accounts = text.default_account;
    Site site{.cluster = value("ClusterName"),
              .default_account = std::string(trim(take_until(accounts, '\n'))),
              .min_job_age = Seconds(parse_integer(age.substr(0, age.find(' '))).value_or(300)),
              .memory_sampling = sampling_interval(value("JobAcctGatherFrequency")),
              .kills_invalid_dependents =
                  contains(value("DependencyParameters") + value("SchedulerParameters"), "kill_invalid_depend"),
              .has_accounting = has_accounting(text.config),
              .limits_address_space = value("VSizeFactor").find_first_of("123456789") == 0};
    for (const std::string_view line : split(text.partitions, '\n'))
        if (line.starts_with("PartitionName=")) site.partitions.push_back(parse_partition(line, text.config));
    add_nodes(site, text.nodes);
    for (std::string_view line : split(text.qos, '\n')) {
        const std::string_view name = take_until(line, '|');
        if (!name.empty()) site.qos.emplace_back(parse_quota(line)).name = name;
    }
    for (std::string_view line : split(text.associations, '\n')) {
        const auto next = [&] { return std::string(take_until(line, '|')); };
        if (!line.empty()) site.associations.push_back({next(), next(), next(), parse_quota(line)});
    }
    return site;
}

} // namespace sfit
