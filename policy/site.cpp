#include "policy/site.hpp"

#include <algorithm>

namespace sfit {
namespace {

void tighten(double& ceiling, double limit) {
    if (limit > 0) ceiling = std::min(ceiling, limit);
}

const Association* association_of(const Site& site, const Placement& placement, const Partition& partition) {
    const std::string account = lower_case(placement.account.empty() ? site.default_account : placement.account);
    const Association* general = nullptr;
    for (const Association& association : site.associations) {
        if (association.account != account) continue;
        if (association.partition == partition.name) return &association;
        if (association.partition.empty()) general = &association;
    }
    return general;
}

/// For each limit, the partition's QOS goes before the job's, and that before the association.
Quota quota_in(const Site& site, const Placement& placement, const Partition& partition) {
    const Association* association = association_of(site, placement, partition);
    std::string job_qos = lower_case(placement.qos);
    if (job_qos.empty())
        job_qos = association != nullptr && !association->default_qos.empty() ? association->default_qos : "normal";
    Quota result = association != nullptr ? association->quota : Quota{};
    for (const std::string& name : {job_qos, partition.qos}) {
        for (const Quota& qos : site.qos) {
            if (qos.name != name) continue;
            if (qos.time > Seconds(0)) result.time = qos.time;
            if (qos.memory) result.memory = qos.memory;
            if (qos.memory_per_node) result.memory_per_node = qos.memory_per_node;
            if (qos.cpus > 0) result.cpus = qos.cpus;
        }
    }
    return result;
}

/// A job that picks its nodes may be confined to the smallest kind that holds it now.
double node_size(const Partition& partition, const Placement& placement, double needed_per_node) {
    const auto& sizes = partition.node_mebibytes;
    if (sizes.empty()) return 0;
    const auto smallest = std::lower_bound(sizes.begin(), sizes.end(), needed_per_node);
    return placement.picks_nodes && smallest != sizes.end() ? *smallest : sizes.back();
}

} // namespace

std::string_view option_name(MemoryForm form) {
    return form == MemoryForm::per_node ? "mem" : form == MemoryForm::per_cpu ? "mem-per-cpu" : "mem-per-gpu";
}

int Placement::units(MemoryForm form) const {
    return form == MemoryForm::per_node ? nodes : form == MemoryForm::per_cpu ? cpus : gpus;
}

std::vector<const Partition*> partitions_of(const Site& site, const Placement& placement) {
    std::vector<const Partition*> found;
    for (const auto name : split(placement.partitions, ',')) {
        const auto partition = std::find_if(site.partitions.begin(), site.partitions.end(), [&](const Partition& p) {
            return name.empty() ? p.is_default : p.name == name;
        });
        if (partition == site.partitions.end()) return {};
        found.push_back(&*partition);
    }
    return found;
}

std::optional<Seconds> default_time(const Site& site, const Placement& placement) {
    std::optional<Seconds> agreed;
    for (const Partition* partition : partitions_of(site, placement)) {
        // Without a DefaultTime, a job gets the longest that it may have.
        Seconds time = partition->default_time > Seconds(0) ? partition->default_time : partition->max_time;
        const Seconds quota = quota_in(site, placement, *partition).time;
        if (quota > Seconds(0) && (time == Seconds(0) || quota < time)) time = quota;
        if (agreed && *agreed != time) return std::nullopt;
        agreed = time;
    }
    return agreed;
}

std::optional<MemoryLimit> default_memory(const Site& site, const Placement& placement) {
    std::optional<MemoryLimit> agreed;
    for (const Partition* partition : partitions_of(site, placement)) {
        const auto& memory = partition->default_memory;
        if (!memory || (placement.gpus > 0 && partition->has_gpu_defaults)) return std::nullopt;
        if (agreed && (agreed->form != memory->form || agreed->size != memory->size)) return std::nullopt;
        agreed = memory;
    }
    return agreed;
}

Ceilings ceilings_for(const Site& site, const Placement& placement, MemoryLimit memory) {
    Ceilings ceilings;
    const int units = std::max(1, placement.units(memory.form));
    ceilings.bounds.memory.step = units;
    double& time = ceilings.bounds.time.ceiling;
    double& size = ceilings.bounds.memory.ceiling;
    for (const Partition* partition : partitions_of(site, placement)) {
        const Quota quota = quota_in(site, placement, *partition);
        tighten(time, static_cast<double>(partition->max_time.count()));
        tighten(time, static_cast<double>(quota.time.count()));

        // A job with more CPUs than a node has is spread out, whatever number of nodes it names.
        const bool spread = memory.form == MemoryForm::per_cpu && partition->node_cpus > 0;
        const int nodes = std::max(placement.nodes, spread ? (placement.cpus - 1) / partition->node_cpus + 1 : 1);
        tighten(size, node_size(*partition, placement, memory.size.count * units / nodes) * nodes);
        tighten(size, quota.memory.count);
        tighten(size, quota.memory_per_node.count * nodes);
        // Past MaxMemPerCPU Slurm adds CPUs, and bills for them.
        if (const auto& most = partition->max_memory)
            tighten(size, most->size.count * (most->form == MemoryForm::per_cpu ? placement.cpus : nodes));

        if (partition->node_cpus > 0) ceilings.cpus = std::min(ceilings.cpus, partition->node_cpus * nodes);
        if (quota.cpus > 0) ceilings.cpus = std::min(ceilings.cpus, quota.cpus);
    }
    return ceilings;
}

} // namespace sfit
