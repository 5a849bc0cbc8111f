#pragma once

#include "policy/base/units.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sfit {

/// Tasks of one array that have the same parameters, and inputs of about one size.
struct LikeTasks {
    std::vector<int> tasks; ///< ascending
    double input_bytes = 0; ///< the largest
    std::string parameters;

    bool operator==(const LikeTasks&) const = default;
};

/// What tells one job from another. All but the name is empty unless the wrapper saw the submission.
struct Identity {
    std::string name;
    std::uint64_t application = 0; ///< the script's path, or a wrapped command's first words
    std::uint64_t program = 0;     ///< the script's commands, numbers masked
    std::uint64_t invocation = 0;  ///< the exact commands, arguments, variables and directory
    double input_bytes = 0;        ///< of the files that it reads; of an array, the largest task's
    std::uint64_t arguments = 0;   ///< its arguments and variables, numbers masked
    std::string parameters;        ///< as format_parameters() writes them
    std::vector<LikeTasks> groups; ///< of an array whose tasks differ

    bool operator==(const Identity&) const = default;
    /// The place of the task's group; zero if there are none.
    size_t group_of(int task) const;
    /// That of the tasks of one group.
    Identity in_group(size_t place) const;
};

/// The numbers that a job is given, by names such as --batch-size and THREADS. One that has only its place among the
/// arguments is named $1, or `solve $1` if it is a program's.
using Parameters = std::map<std::string, double, std::less<>>;
std::string format_parameters(const Parameters& parameters);
Parameters parse_parameters(std::string_view text);

/// All that is known of a job when it is submitted.
struct Job {
    Identity identity;
    std::string partition;
    int cpus = 1;
    int array_size = 1;
    Resources request; ///< the user's own limits, or the site's defaults for them
    Instant submitted;
    PerResource<bool> unstated;  ///< limits that the user left to the site; known only if the wrapper saw the job
    bool memory_per_cpu = false; ///< it was stated so; known only to a report
};

/// The names that name_of() gives are stored and printed as JSON. A `segment` ends at the time limit of a job that
/// resumes, and so says nothing of the time that the job needs.
enum class Ending { completed, out_of_memory, timeout, failed, cancelled, interrupted, unknown, segment };
std::string_view name_of(Ending ending);
Ending ending_named(std::string_view name);
/// Completes the sentence "The job ...".
std::string_view phrase_for(Ending ending);

/// The resource that ran out, if the ending says that one did.
std::optional<Resource> exhausted(Ending ending);

/// What accounting and the probe recorded of an attempt's memory, as the size of a request that would just hold it.
/// Decisions read it only through evidence_of().
struct Peak {
    Mebibytes total;          ///< of all the peaks that may have coincided, with any page cache
    Mebibytes least;          ///< what was surely needed at once; zero where the figures may be page cache
    bool partial = false;     ///< some use may be missing from the total
    Mebibytes sampled;        ///< its true use, if the probe saw all of the run; `total` is then that and a margin
    std::vector<float> curve; ///< the probe's, over equal parts of the run, in mebibytes

    bool operator==(const Peak&) const = default;
    Peak operator*(double factor) const;
};

/// What accounting has of an attempt's GPUs.
struct GpuUse {
    int count = 0;
    std::optional<double> busy; ///< the share of them, in its busiest step
    Mebibytes memory;           ///< on all of them together
};

/// One ended attempt at a job, or at one task of an array.
struct Run {
    std::string id; ///< Slurm's: 123, or 123_4
    std::string user;
    Job job;
    Resources granted; ///< this attempt's limits
    Seconds elapsed{0};
    Peak peak;
    Seconds cpu_time{0};
    Instant started;
    Instant ended;
    Ending ending = Ending::unknown;
    int attempt = 1;
    int nodes = 1;
    int tasks = 1; ///< of its largest step
    std::string account;
    GpuUse gpus;
    std::int64_t place = 0; ///< in the log that it was read from, which orders runs of the same second
    Seconds projected{0};   ///< the time that it needed, by the progress that its log showed when it ran out

    double elapsed_seconds() const { return seconds_in(elapsed); }
};

/// Each job's attempts, in order. Ids are reused, so only a later attempt belongs to the job before it.
using Attempts = std::vector<const Run*>;
std::vector<Attempts> attempts_by_job(const std::vector<Run>& by_end);

/// 123 for both 123 and 123_4.
std::string_view array_id(std::string_view id);

/// 123 for 123+1, a component of a heterogeneous job; any other id as it is.
std::string_view het_job_id(std::string_view id);
inline bool is_component(std::string_view id) { return het_job_id(id) != id; }

/// 123_4 for a task, and 123 for a job that is no array, whose number is negative.
std::string id_with_task(const std::string& job_id, int number);

enum class JobOutcome { completes, out_of_memory, timeout, other_failure };
constexpr size_t outcome_count = 4;
using Chances = std::array<float, outcome_count>;

/// Whether a job is so likely to fail, for any reason, that its owner should learn that first.
inline bool goes_first(const Chances& chances) { return 1 - chances[0] >= 0.5F; }

/// Nothing for an ending that says nothing about the job itself, such as a cancellation.
std::optional<JobOutcome> outcome_of(Ending ending);

/// Whether the run died at a limit that sfit had set below the user's own.
bool killed_by_cut(const Run& run);

} // namespace sfit
