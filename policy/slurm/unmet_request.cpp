#include "policy/slurm/unmet_request.hpp"

#include "policy/slurm/host_list.hpp"

namespace sfit {
namespace {

/// Infinite where no limit says.
double most_counted(const Site& site, const Placement& placement, const Partition& partition, Limit::Tres tres) {
    using Kind = Limit::Kind;
    double most = std::numeric_limits<double>::infinity();
    for (const Limit& limit : limits_in(site, placement, partition).limits)
        if (limit.tres == tres &&
            holds(std::array{Kind::per_job, Kind::per_user, Kind::per_account, Kind::group}, limit.kind))
            most = std::min(most, limit.amount);
    return most;
}

std::optional<UnmetRequest> unmet_in(const Site& site, Demand demand, const Partition& partition, bool may_spread) {
    Placement& placement = demand.placement;
    placement.partitions = partition.name;
    placement.picks_nodes = false;
    const int tasks = placement.cpus / std::max(1, placement.cpus_per_task);
    double nodes = most_counted(site, placement, partition, Limit::Tres::node);
    if (const size_t listed = std::max(tasks, placement.nodes) > 1 ? hosts_in(partition.nodes).size() : 0; listed > 0)
        nodes = std::min(nodes, static_cast<double>(listed));
    Demand spread = demand;
    if (may_spread)
        spread.placement.nodes = std::max(placement.nodes, static_cast<int>(std::min<double>(tasks, nodes)));
    const Ceilings widest = ceilings_for(site, spread);
    const Ceilings own = demand.form == MemoryForm::per_node ? ceilings_for(site, demand) : widest;
    for (const UnmetRequest part : std::initializer_list<UnmetRequest>{
             {UnmetRequest::time, demand.limits[Resource::time], own.bounds.time.ceiling},
             {UnmetRequest::nodes, 1.0 * placement.nodes, nodes},
             {UnmetRequest::cpus, 1.0 * placement.cpus, 1.0 * widest.cpus},
             {UnmetRequest::gpus, 1.0 * placement.gpus, most_counted(site, placement, partition, Limit::Tres::gpu)},
             {UnmetRequest::memory, demand.limits.memory.count, own.bounds.memory.ceiling}})
        if (part.asked > part.most) return part;
    return std::nullopt;
}

} // namespace

std::optional<UnmetRequest> unmet_request(const Site& site, const Demand& demand, bool may_spread) {
    std::optional<UnmetRequest> nearest;
    for (const Partition* partition : partitions_of(site, demand.placement)) {
        const auto unmet = unmet_in(site, demand, *partition, may_spread);
        if (!unmet) return std::nullopt;
        if (!nearest || unmet->most / unmet->asked > nearest->most / nearest->asked) nearest = unmet;
    }
    return nearest;
}

} // namespace sfit
