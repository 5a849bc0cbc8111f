#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sfit {

/// A number in sbatch's output that may be the job's id. A site's wrapper may print others.
struct PrintedId {
    enum Form {
        certain, ///< as in "Submitted batch job 12" or "12;cluster"
        bare,    ///< a line of its own, as under --parsable, or sbatch's words after others
        in_text, ///< the last word of a line, as after a prompt
    };
    std::string number;
    std::string cluster; ///< if sbatch named one
    Form form = certain;
};

/// In the order printed. Only whole lines count.
std::vector<PrintedId> printed_ids(std::string_view output);

/// The id in all the output of an sbatch that succeeded with --parsable, unless another number could be it too.
std::optional<PrintedId> plain_id(const std::vector<PrintedId>& ids);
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
