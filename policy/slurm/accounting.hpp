#pragma once

#include "policy/base/measurement.hpp"
#include "policy/slurm/job_state.hpp"

#include <vector>

namespace sfit {

/// The mark that `mark_jobs` puts in a job's comment, such as [sfit-was mem=100M time=5 job=12]. Accounting keeps it,
/// so its form must never change.
struct ChangeMark {
    Resources request;    ///< its owner's, for the whole job; zero where the mark does not say
    std::string retry_of; ///< the job's first id, on a retry
};

/// The comment with this mark at its end, in place of any that it had.
std::string with_change_mark(std::string_view comment, const ChangeMark& mark);

/// An empty one if the text has none.
ChangeMark change_mark_in(std::string_view text);

/// What job rows and step rows of Slurm's accounting have in common.
struct Row {
    JobState state = JobState::none;
    bool by_order = false; ///< "CANCELLED by UID": somebody asked for it
    bool by_user = false;  ///< and that was not root, as whom Slurm's own daemons ask
    int exit_code = 0;
    int signal = 0;
    Instant started;
    Instant ended;
    Seconds elapsed{0};
    int nodes = 1;
    int tasks = 1; ///< zero if that is not known
    int cpus = 1;
    Mebibytes allocated_memory; ///< can exceed the request: Slurm hands out whole cores and nodes
    Mebibytes largest_task;     ///< MaxRSS
    Mebibytes all_tasks;        ///< TRESUsageInTot
    std::optional<Seconds> sampled_cpu_time;
    std::string node_list;
    int gpus = 0;
    std::optional<double> gpu_percent; ///< summed over its GPUs
    Mebibytes gpu_memory;
};

struct StepRecord : Row {
    std::string name; ///< batch, extern or a number

    /// Whether it is the job's script or shell, and not one that srun started.
    bool is_script() const { return name == "batch" || name == "extern" || name == "interactive"; }
};

/// One attempt at a job, with its steps.
struct JobRecord : Row {
    std::string id;
    std::string raw_id;
    std::string user;
    std::string name;
    std::string partition;
    std::string account;
    std::string comment; ///< or else its sbatch command, which sites keep more often
    ChangeMark mark;
    Instant submitted;
    int requested_cpus = 0;
    int requested_nodes = 0;
    Resources limits;
    bool memory_per_cpu = false; ///< only older logs tell
    Seconds cpu_time{0};
    bool placeholder = false; ///< written before the controller sent the job's details
    bool got_no_node = false; ///< Slurm says so; a log without nodes does not
    std::vector<StepRecord> steps;
    // From Slurm 25.11 these can stand in the names of its logs.
    std::optional<int> restarts;
    std::string sluid;
    std::optional<Measurement> measurement; ///< the probe's, which accounting does not have

    const StepRecord* batch_step() const;
    /// Slurm records some submissions that it refuses as jobs that failed, though it gave their owner no id.
    bool was_refused() const { return state == JobState::failed && got_no_node && ended - submitted <= Seconds(1); }
};

/// How a site measures and limits memory. The defaults suit a log of unknown origin.
struct MemoryAccounting {
    Seconds sampling{0};               ///< the interval; zero if that is not known
    bool page_cache = true;            ///< a peak may hold page cache, which fills whatever limit there is
    bool polled = true;                ///< Slurm may enforce the limit by polling, and then only cancels the step
    bool soft_limits = false;          ///< nothing enforces the limit, so a peak above it is a need
    bool limits_address_space = false; ///< VSizeFactor, under which more memory cures a failed allocation
};

/// The peak on the fullest node as a share of that node's allocation, times the requested memory.
Peak peak_of(const JobRecord& record, const MemoryAccounting& accounting);

/// TotalCPU misses the processes that were killed, which the steps' samples include.
Seconds cpu_time_of(const JobRecord& record);

Run run_of(const JobRecord& record, Ending ending, const MemoryAccounting& accounting);

} // namespace sfit
