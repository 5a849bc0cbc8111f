#pragma once

#include "wrapper/submission.hpp"

namespace sfit {

/// Reads the script from where sbatch would, and leaves it there for sbatch to read.
class ScriptSource {
public:
    static constexpr size_t largest_script = 16 << 20; ///< four times Slurm's default limit

    /// Throws StandAside. Whether or not it does, rewind() must precede each run of sbatch.
    Submission read(CommandLine command_line, const Words& environment);

    /// If the script came through a pipe, puts a new pipe with the same bytes in its place.
    void rewind();

private:
    std::string read_text(const std::string& path);

    int piped_descriptor_ = -1;
    std::string piped_bytes_;
    std::optional<std::int64_t> input_offset_;
};

} // namespace sfit
