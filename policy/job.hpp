#pragma once

#include "policy/units.hpp"

#include <cstdint>
#include <string>

namespace sfit {

/// What tells one job from another. The fingerprints are zero unless the wrapper saw the submission.
struct Identity {
    std::string name;
    std::uint64_t application = 0; ///< the script's path, or a wrapped command's first words
    std::uint64_t program = 0;     ///< the script's commands, numbers masked
    std::uint64_t invocation = 0;  ///< the exact commands, arguments, variables and directory
    double input_bytes = 0;        ///< of the files that the arguments name
};

/// All that is known of a job when it is submitted.
struct Job {
    Identity identity;
    std::string partition;
    int cpus = 1;
    int tasks = 1;     ///< of an array
    Resources request; ///< the user's own limits, or the site's defaults for them
    Instant submitted;
};

/// The names that name_of() gives are stored and printed as JSON.
enum class Ending { completed, out_of_memory, timeout, failed, cancelled, interrupted, unknown };
std::string_view name_of(Ending ending);
Ending ending_named(std::string_view name);

/// The resource that ran out, if the ending says that one did.
std::optional<Resource> exhausted(Ending ending);

/// One ended attempt at a job, or at one task of an array.
struct Run {
    std::string id; ///< Slurm's: 123, or 123_4
    std::string user;
    Job job;
    Resources granted; ///< this attempt's limits
    Resources used;
    bool memory_undersampled = false; ///< too short a run for the peak to be trusted
    Seconds cpu_time{0};
    Instant started;
    Instant ended;
    Ending ending = Ending::unknown;
    int attempt = 1;
    int nodes = 1;
    int tasks = 1; ///< of its largest step
};

/// 123 for both 123 and 123_4.
std::string_view array_id(std::string_view id);

/// What a run shows about a job's need for one resource.
struct Evidence {
    enum class Kind : std::uint8_t {
        none,
        stopped, ///< the job ended early for another reason: a weak lower bound
        killed,  ///< it ran out: a lower bound
        measured
    };
    Kind kind = Kind::none;
    double amount = 0;
};

Evidence evidence_of(const Run& run, Resource resource);

enum class JobOutcome { completes, out_of_memory, timeout, other_failure };
constexpr size_t outcome_count = 4;
using Chances = std::array<float, outcome_count>;

/// From this chance of failing for any reason, a job is worth putting first.
inline constexpr float likely_failure = 0.5F;

/// Nothing for an ending that says nothing about the job itself, such as a cancellation.
std::optional<JobOutcome> outcome_of(Ending ending);

/// How the run would have ended under its owner's own limits; nothing if it does not tell.
std::optional<JobOutcome> outcome_as_requested(const Run& run);

/// Whether the run died at a limit that sfit had set below the user's own.
bool killed_by_cut(const Run& run);

} // namespace sfit
