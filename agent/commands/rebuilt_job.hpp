// Puts a submission together again from sfit's record, the controller and accounting.
#pragma once

#include "agent/commands/taken_job.hpp"
#include "policy/watch/adoption.hpp"
#include "wrapper/submission.hpp"

namespace sfit {

/// The record of a watched job, as the wrapper would have made it. It fills in what `job` says of its submission.
SubmissionRecord rebuild_submission(TakenJob& job, const std::string& job_id, const JobSighting& sighting,
                                    const Site& site, const std::optional<SubmissionRecord>& known);

/// Nothing if sfit cannot read them.
std::optional<CommandLine> command_line_of(const Words& arguments);
/// Nothing if it is no regular file, or cannot be read.
std::optional<std::string> script_file(const std::string& path);
/// Empty if the file is still what the job ran.
std::string note_on_script(const std::string& name, const std::optional<std::string>& file, const std::string& ran);

} // namespace sfit
