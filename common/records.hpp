#pragma once

#include "policy/migration.hpp"

namespace sfit {

/// What the agent owes a child whose --kill-on-invalid-dep was turned off, once a parent fails for good.
enum class IfDoomed { leave, as_the_site_does, cancel };

/// What the wrapper tells the agent about one submission.
struct SubmissionRecord {
    std::string token;
    std::string job_id;       ///< empty if sbatch printed none, as under --quiet
    std::string aside_reason; ///< if the wrapper stood aside; there may then be little else

    Job job;
    Resources granted;
    Placement placement;
    MemoryForm memory_form = MemoryForm::per_node;
    PerResource<bool> fixed; ///< limits that are not sfit's to change
    bool cut = false;
    Words explanation;

    std::string array;
    std::string dependency;
    IfDoomed if_doomed = IfDoomed::leave;

    bool watched = false;
    Caps caps;
    Travel travel;
    std::string directory; ///< the job's working directory
    std::string output_pattern;
    std::string error_pattern;
    bool appends_to_log = false;
    bool scales_with_cpus = false; ///< one task, whose script asks Slurm how many CPUs it has

    bool needs_agent() const { return watched || if_doomed != IfDoomed::leave; }
};

/// All that it takes to submit an opted-in job again. It is kept only while a retry is possible.
struct SavedJob {
    std::string sbatch;
    Words options;
    std::optional<std::string> script; ///< nothing under --wrap, which is among the options
    Words script_arguments;
    std::string directory; ///< where sbatch was run
    Words environment;
    Words withheld; ///< the names of variables that hold a target's secret, and so are not kept
    std::string comment;
    int umask = 022;
};

/// The stored forms. Decoding throws an Error on damage, and ignores members that it does not know.
std::string encode(const SubmissionRecord& record);
std::string encode(const SavedJob& job);
std::string encode(const Site& site);
template <typename Record> Record decode(std::string_view bytes);

/// The model as a JSON file.
std::string model_text(const Model& model);
Model parse_model(std::string_view text);

} // namespace sfit
