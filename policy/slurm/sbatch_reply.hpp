#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sfit {

/// The id in sbatch's standard output, in its plain or its --parsable form. Only whole lines count.
std::optional<std::string> submitted_id(std::string_view output);

/// Whether a line of a Slurm command's errors ends in one of Slurm's own messages for a broken exchange, after
/// which the controller may have acted on the request.
bool lost_contact(std::string_view errors);

/// What a failed submission's own words prove.
enum class SbatchFailure {
    refused, ///< no job was created
    unknown, ///< one may be created even now, as when the controller recovers from a time-out
    unclear, ///< the words are not sbatch's; whether a job exists, the queue can tell
};

/// For a command that printed no id, and exited with this status.
SbatchFailure sbatch_failure(int status, std::string_view errors);

} // namespace sfit
