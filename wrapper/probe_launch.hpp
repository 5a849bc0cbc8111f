// How a job comes to start the probe. Slurm gets the script with one more line, which bash runs: it starts the probe,
// makes the node's copy the user's script again, and replaces itself with that.
#pragma once

#include "common/config/paths.hpp"
#include "common/os/files.hpp"
#include "wrapper/submission.hpp"

#include <unistd.h>

namespace sfit {

/// Why the job cannot have the probe without noticing; empty if it can.
std::string obstacle_to_probe(const Submission& submission);

/// The shell command that starts the probe, as no child of the shell's.
std::string probe_command(const StatePaths& paths);

std::string script_with_probe(std::string_view script, const std::string& probe);
/// The user's script, from Slurm's copy. Any other text stays as it is.
std::string script_without_probe(std::string script);

/// sbatch's arguments, with the probe in the command of --wrap.
Words wrap_with_probe(const Words& arguments, const std::string& probe);

/// The arguments that submit a job with added options and, unless its command is empty, the probe. sbatch reads the
/// changed script from this process, for as long as this lives.
class ProbedCall {
public:
    ProbedCall(const Submission& submission, Words options, const std::string& probe);

    const Words& arguments() const { return arguments_; }
    /// The descriptor that sbatch is to have as its standard input.
    int input() const { return input_; }
    bool has_probe() const { return has_probe_; }

private:
    Descriptor script_;
    Words arguments_;
    int input_ = STDIN_FILENO;
    bool has_probe_ = false;
};

} // namespace sfit
