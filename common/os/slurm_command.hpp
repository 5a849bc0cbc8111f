#pragma once

#include "common/os/error.hpp"
#include "common/os/process.hpp"

namespace sfit {

/// Slurm did not answer, so nothing is known yet.
class NoAnswer : public Error {
public:
    using Error::Error;
};

/// Names and comments may hold any printable character and line breaks, but hardly this.
inline constexpr char field_end = '\x1f';

/// Runs a Slurm command without the user's variables that would change its output or its cluster.
/// Times are printed as epoch seconds and read in UTC.
CommandResult run_slurm(Words arguments, Seconds timeout = Seconds(120));

/// The output of a query that sfit can do without; nothing if it fails or is slow.
std::optional<std::string> try_slurm(const Words& arguments);

/// Its output, or NoAnswer.
std::string ask_slurm(const Words& arguments);

} // namespace sfit
