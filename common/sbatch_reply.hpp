#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sfit {

/// The id in sbatch's standard output, in its plain or its --parsable form. Only whole lines count.
std::optional<std::string> submitted_id(std::string_view output);

/// Whether a Slurm command's errors leave it open that the controller acted on the request.
bool suggests_lost_contact(std::string_view errors);

/// Whether a failed sbatch's standard error proves that it created no job. A time-out does not:
/// the controller may create the job when it recovers.
bool definitely_refused(std::string_view errors, bool waited_for_job);

} // namespace sfit
