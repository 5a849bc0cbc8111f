#pragma once

#include "policy/ending/diagnosis.hpp"
#include "policy/recovery/target_choice.hpp"
#include "policy/slurm/node_choice.hpp"
#include <cstdint>
#include <string>

namespace sfit {

// Whether two submissions are the same work, which they are only if all but their limits is the same.

/// Fingerprints of a submission without its limits. One is zero where it is not known.
struct WorkKey {
    std::uint64_t command = 0;     ///< its folder, name, arguments and the options on its command line
    std::uint64_t script = 0;      ///< with the options in its header
    std::uint64_t environment = 0; ///< which Slurm seldom keeps for a job of plain sbatch
    bool reads_variables = false;  ///< its script uses some that it does not set
};

enum class Sameness {
    other,
    doubtful, ///< the command is the same; the rest differs, or may
    same,
};

constexpr Sameness sameness(const WorkKey& a, const WorkKey& b) {
    if (a.command == 0 || a.command != b.command) return Sameness::other;
    const bool same_variables = a.environment != 0 && b.environment != 0 ? a.environment == b.environment
                                                                         : !a.reads_variables && !b.reads_variables;
    return a.script != 0 && a.script == b.script && same_variables ? Sameness::same : Sameness::doubtful;
}

/// A fact about a submission that bears on its retries. eligibility.cpp has what each forbids, and the words.
struct Obstacle {
    /// The numbers are stored.
    enum Kind {
        stood_aside,  ///< `detail` says why
        line_ignored, ///< the opt-in is on a line that does not count; `detail` is the warning about it
        no_job_id,
        other_cluster, ///< that `detail` names
        waits,
        no_requeue,
        singleton,
        resubmits_itself,
        time_min,
        deadline,
        unlimited_time,
        memory_update,
        all_memory,
        whole_nodes,
        managed, ///< by the workflow manager that `detail` names
        expedited,
    };
    Kind kind = stood_aside;
    std::string detail;
};

/// What the agent owes a child whose --kill-on-invalid-dep was turned off, once a parent fails for good.
enum class IfNeverSatisfied { leave, as_the_site_does, cancel };

/// Slurm's clock and the wrapper's may differ by as much as munge allows.
constexpr Seconds clock_skew{300};

/// How sbatch was called, for once the submission's copy is gone. It holds no variable.
struct SbatchCall {
    Words arguments;
    std::string directory;
    std::uint64_t script = 0; ///< the fingerprint of its text
};

/// What the wrapper tells the agent about one submission.
struct SubmissionRecord {
    std::string token;
    /// Empty if sbatch printed none, as under --quiet. A job that went to another cluster, or for which the wrapper
    /// stood aside, has the form ID;CLUSTER, so that it matches no job of this cluster's queue or accounting.
    std::string job_id;
    std::string aside_reason; ///< if the wrapper stood aside; there may then be little else

    Job job;
    std::string rule;  ///< of the workflow that the job is part of; its runs are learned under this name
    Resources granted; ///< of an array, the most that any task got
    std::vector<Resources> task_limits; ///< for each of its identity's groups, once some have been brought down
    Placement placement;
    MemoryForm memory_form = MemoryForm::per_node;
    PerResource<bool> fixed; ///< limits that are not sfit's to change
    bool cut = false;
    Seconds time_min{0};      ///< a cut that was sent as --time-min; `granted` then has the time that was requested
    std::uint32_t family = 0; ///< under which its cut counts as in flight; zero in earlier releases
    Stake stake;
    PerResource<bool> never_raised; ///< before its first attempt, by its mode or by its options
    Words explanation;

    std::string array;
    std::string dependency;
    IfNeverSatisfied if_never_satisfied = IfNeverSatisfied::leave;
    /// It went in held and without its dependency, which names a job that the controller has forgotten.
    bool lacks_dependency = false;
    bool held_by_owner = false; ///< too

    bool opted_in = false;           ///< or tried to
    std::vector<Obstacle> obstacles; ///< to the retries that it asked for; eligibility_of() weighs them
    bool watched = false;
    int stop_after = 0;      ///< the like failures after which its waiting tasks are held; zero for never
    bool only_stops = false; ///< it is watched for that alone, and gets no retry
    Seconds stall{0};        ///< after which an attempt that does nothing is ended; zero for never
    Caps caps;
    std::vector<PartitionSettings> partition_settings; ///< for the others in which it may come to run
    MigrationSettings migration;
    std::string directory; ///< the job's working directory
    std::string output_pattern;
    std::string error_pattern;
    bool appends_to_log = false;
    bool scales_with_cpus = false; ///< one task, whose script asks Slurm how many CPUs it has
    bool marks_changes = false;    ///< in the comment of each of its jobs that sfit changes
    bool measured = false;         ///< its jobs start the probe
    bool expedited = false;        ///< --requeue=expedite, under which a requeued job may start at once

    std::string saved; ///< the name of its copy, unless that is the token
    std::optional<SbatchCall> call;
    ResumeSettings resume;
    NodeChoice node_choice;
    GpuMove gpu;               ///< made at submission, since its like have needed that
    std::uint64_t gpu_key = 0; ///< what it shares with its like, if it may move

    ScriptHints hints;
    bool directory_unseen = false; ///< it did not exist on the login node, so it may be on the job's node alone
    WorkKey work;
    bool repeats_retry = false; ///< it may be the work of a job whose retry is under way, or write to that one's log

    std::string printed_id() const { return job_id.substr(0, job_id.find(';')); }
    Job job_to_size() const {
        Job named = job;
        if (!rule.empty()) named.identity.name = rule;
        return named;
    }
    /// Under which the runs of a task are learned.
    Identity identity_of(int task) const {
        Identity own = job.identity.in_group(job.identity.group_of(task));
        if (!rule.empty()) own.name = rule;
        return own;
    }
    const Resources& granted_to(int task) const {
        const size_t group = job.identity.group_of(task);
        return group < task_limits.size() ? task_limits[group] : granted;
    }
    /// For any of its tasks.
    bool changed(Resource resource) const {
        const auto differs = [&](const Resources& own) {
            return own[resource] > 0 && own[resource] != job.request[resource];
        };
        return differs(granted) || std::ranges::any_of(task_limits, differs);
    }
    bool changed() const { return changed(Resource::time) || changed(Resource::memory); }
    /// Whether it counts against a budget until it has ended.
    bool is_bet() const { return cut || stake; }
    bool needs_watching() const { return watched || if_never_satisfied != IfNeverSatisfied::leave || lacks_dependency; }
    bool needs_check() const { return changed() || repeats_retry; }
    bool needs_agent() const { return needs_watching() || needs_check(); }
    /// A memory limit for the whole job, as an option of the job's own form.
    MemoryLimit memory_option(const Resources& limits) const {
        return {memory_form, {std::ceil(limits.memory.count / std::max(1, placement.units(memory_form)) - 1e-6)}};
    }
    /// With these limits, in the job's own shape.
    Demand demand(const Resources& limits) const {
        return {placement, memory_form, limits, watched ? caps.cpu_boost : 1, job.request.memory};
    }
};

} // namespace sfit
