#pragma once

// Each stored type's members by name, for any visitor `(name, member)`. The names are part of the
// stored formats: add members freely, but never rename one or reuse a name.

#include "policy/forecast/need.hpp"
#include "policy/recovery/retry_choice.hpp"
#include "policy/slurm/node_choice.hpp"
#include "policy/slurm/site.hpp"

namespace sfit {

// clang-format off
void fields(Resources& x, auto&& f) { f("time", x.time); f("memory", x.memory); }
void fields(LikeTasks& x, auto&& f) { f("tasks", x.tasks); f("input_bytes", x.input_bytes); f("parameters", x.parameters); }
void fields(Identity& x, auto&& f) {
    f("name", x.name); f("application", x.application); f("program", x.program);
    f("invocation", x.invocation); f("input_bytes", x.input_bytes);
    f("arguments", x.arguments); f("parameters", x.parameters); f("groups", x.groups);
}
void fields(Job& x, auto&& f) {
    f("identity", x.identity); f("partition", x.partition); f("cpus", x.cpus); f("tasks", x.array_size);
    f("request", x.request); f("submitted", x.submitted); f("unstated", x.unstated);
}
void fields(Caps& x, auto&& f) { f("attempts", x.attempts); f("boost", x.boost); f("core_hours", x.core_hours);
    f("cpu_boost", x.cpu_boost); f("partitions", x.partitions); f("gpus", x.gpus); f("most", x.most);
    f("raises", x.raises); }
void fields(GpuMove& x, auto&& f) { f("type", x.type); f("options", x.options); f("partition", x.partition); }
template <typename T> void fields(PerResource<T>& x, auto&& f) { f("time", x.time); f("memory", x.memory); }

void fields(Layer& x, auto&& f) {
    f("inputs", x.inputs); f("outputs", x.outputs); f("weights", x.weights); f("biases", x.biases);
}
void fields(Network& x, auto&& f) { f("layers", x.layers); }
void fields(Model& x, auto&& f) { f("pair", x.pair); f("prior", x.prior); f("classifier", x.classifier); }

void fields(MemoryLimit& x, auto&& f) { f("form", x.form); f("size", x.size); }
void fields(Placement& x, auto&& f) {
    f("partitions", x.partitions); f("qos", x.qos); f("account", x.account); f("cpus", x.cpus);
    f("nodes", x.nodes); f("gpus", x.gpus); f("picks_nodes", x.picks_nodes); f("exclusive", x.exclusive);
    f("cpus_per_task", x.cpus_per_task);
}
void fields(Limit& x, auto&& f) { f("kind", x.kind); f("tres", x.tres); f("amount", x.amount); }
void fields(Qos& x, auto&& f) {
    f("name", x.name); f("limits", x.limits); f("over_partition_qos", x.over_partition_qos);
    f("over_partition_time", x.over_partition_time); f("usage_factor", x.usage_factor);
    f("limit_factor", x.limit_factor);
}
void fields(AccessList& x, auto&& f) { f("names", x.names); f("deny", x.deny); }
void fields(Partition& x, auto&& f) {
    f("name", x.name); f("is_default", x.is_default); f("whole_nodes", x.whole_nodes);
    f("has_gpu_defaults", x.has_gpu_defaults); f("default_time", x.default_time); f("max_time", x.max_time);
    f("default_memory", x.default_memory); f("max_memory", x.max_memory);
    f("node_mebibytes", x.node_mebibytes); f("node_cpus", x.node_cpus); f("qos", x.qos); f("closed", x.closed);
    f("accounts", x.accounts); f("qos_allowed", x.qos_allowed); f("nodes", x.nodes);
}
void fields(Association& x, auto&& f) {
    f("account", x.account); f("partition", x.partition); f("default_qos", x.default_qos); f("limits", x.limits);
    f("reaches_root", x.reaches_root); f("parents", x.parents);
}
void fields(NodeGroup& x, auto&& f) {
    f("partition", x.partition); f("names", x.names); f("memory", x.memory); f("cpus", x.cpus); f("gres", x.gres);
    f("features", x.features); f("up", x.up); f("reserved", x.reserved);
}
void fields(Reservation& x, auto&& f) { f("start", x.start); f("nodes", x.nodes); f("maintenance", x.maintenance); }
void fields(ObservedLimit& x, auto&& f) {
    f("placement", x.placement); f("resource", x.resource); f("before", x.before); f("blocked", x.blocked);
    f("expires", x.expires);
}
void fields(Site& x, auto&& f) {
    f("cluster", x.cluster); f("partitions", x.partitions); f("qos", x.qos); f("associations", x.associations);
    f("default_account", x.default_account); f("min_job_age", x.min_job_age);
    f("memory_sampling", x.memory.sampling); f("kills_invalid_dependents", x.kills_invalid_dependents);
    f("has_accounting", x.has_accounting); f("limits_address_space", x.memory.limits_address_space);
    f("appends_to_logs", x.appends_to_logs);
    f("page_cache", x.memory.page_cache); f("polls_memory", x.memory.polled); f("limits_known", x.limits_known);
    f("reservations", x.reservations); f("max_memory", x.max_memory);
    f("checks_all_partitions", x.checks_all_partitions); f("has_filter", x.has_filter); f("release", x.release);
    f("requeue_delay", x.requeue_delay); f("observed", x.observed);
    f("refuses_updates_until", x.refuses_updates_until); f("honours_time_min", x.honours_time_min);
    f("nodes", x.nodes); f("arrays_honour_time_min", x.arrays_honour_time_min);
}
// clang-format on

template <typename T>
concept HasFields = requires(T& value) {
    fields(value, [](const char*, auto&) {});
};

} // namespace sfit
