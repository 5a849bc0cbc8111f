#pragma once

#include "common/config/paths.hpp"
#include "policy/slurm/node_choice.hpp"
#include "policy/watch/submission_record.hpp"
#include "wrapper/sbatch/submission.hpp"

namespace sfit {

/// Where the job will run.
std::string working_directory(const Submission& submission);

/// The CPUs, nodes and GPUs that the options add up to; the fewest, where they give a range.
Placement placement_of(const Submission& submission);

/// Reads the host lists that the options name as files.
NodeChoice node_choice_of(const Submission& submission);

/// People pass parameters as variables too: those in --export, and those that the commands read. Each is NAME=value.
Words passed_variables(const Submission& submission, std::string_view commands, const Words& environment);

/// The script's commands without the paths of data and the names of samples, so that scripts which were generated
/// from one template have the same text. Nothing if it has neither. Its fingerprint is stored.
std::optional<std::string> template_of(const ShellScript& script);

/// The size of the files that the script's text shows it to read, and its parameters: one group, or more for an array
/// whose tasks differ. Nothing is run. A size is zero if it is not known, or not within 200 ms and 3 ms for each task.
/// `paths` tells when the job's parents were submitted.
std::vector<LikeTasks> inputs_of(const Submission& submission, std::vector<ShellCommand> commands,
                                 const std::string& directory, const Words& environment,
                                 const std::optional<StatePaths>& paths);

/// Fingerprints the script and sizes its input files, giving up on those that are slow to answer.
Identity identity_of(const Submission& submission, const Words& environment,
                     const std::optional<StatePaths>& paths = {});

/// Whether the directory that --chdir names is missing on this node, or slow to answer.
bool is_directory_unseen(const Submission& submission);

/// WorkKey::command for a job with this name and working directory. It does not depend on the line's quotes, which
/// accounting loses.
std::uint64_t command_key(const CommandLine& line, const std::string& name, const std::string& directory);

/// `environment` is null if that is not known.
WorkKey work_key(const Submission& submission, const std::string& name, const std::string& directory,
                 const Words* environment);

} // namespace sfit
