#pragma once

#include "policy/sizing.hpp"
#include "policy/text.hpp"

#include <optional>
#include <string>
#include <vector>

namespace sfit {

enum class MemoryForm { per_node, per_cpu, per_gpu };
/// The sbatch option without its dashes: mem, mem-per-cpu or mem-per-gpu.
std::string_view option_name(MemoryForm form);

/// A memory limit in one of Slurm's three forms, which do not override each other.
struct MemoryLimit {
    MemoryForm form = MemoryForm::per_node;
    Mebibytes size;
};

/// Per-job limits of a QOS or an association. Zero is no limit.
struct Quota {
    std::string name;
    Seconds time{0};
    Mebibytes memory;
    Mebibytes memory_per_node;
    int cpus = 0;
};

struct Partition {
    std::string name;
    bool is_default = false;
    bool whole_nodes = false;
    bool has_gpu_defaults = false; ///< CPUs or memory come with each GPU
    Seconds default_time{0};
    Seconds max_time{0};
    std::optional<MemoryLimit> default_memory;
    std::optional<MemoryLimit> max_memory;
    std::vector<double> node_mebibytes; ///< each distinct size, ascending
    int node_cpus = 0;                  ///< the most
    std::string qos;
};

struct Association {
    std::string account;
    std::string partition;
    std::string default_qos;
    Quota quota;
};

/// What the agent has learned of a cluster's configuration, as it applies to this user.
struct Site {
    std::string cluster;
    std::vector<Partition> partitions;
    std::vector<Quota> qos;
    std::vector<Association> associations;
    std::string default_account;
    Seconds min_job_age{300};
    Seconds memory_sampling{30};
    bool kills_invalid_dependents = false;
    bool has_accounting = true;
    bool limits_address_space = false; ///< VSizeFactor
};

/// Where and in what shape a job asks to run.
struct Placement {
    std::string partitions; ///< separated by commas; empty for the default
    std::string qos;
    std::string account;
    int cpus = 1;
    int nodes = 1;
    int gpus = 0;
    bool picks_nodes = false; ///< by feature, name or generic resource

    /// How many times a size in this form is granted.
    int units(MemoryForm form) const;
};

/// Empty if any of the named partitions is unknown.
std::vector<const Partition*> partitions_of(const Site& site, const Placement& placement);

/// The site's default for an unstated limit, where all of the job's partitions agree on one.
std::optional<Seconds> default_time(const Site& site, const Placement& placement);
std::optional<MemoryLimit> default_memory(const Site& site, const Placement& placement);

struct Ceilings {
    PerResource<Bounds> bounds = unbounded;
    int cpus = std::numeric_limits<int>::max();
};

/// The tightest of the limits of the job's partitions, QOS and association, for a job that has
/// `memory` now. Slurm often accepts a job beyond them and leaves it pending for ever.
Ceilings ceilings_for(const Site& site, const Placement& placement, MemoryLimit memory);

} // namespace sfit
