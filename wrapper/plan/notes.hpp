#pragma once

#include "common/config/config.hpp"
#include "common/config/paths.hpp"
#include "common/state/records.hpp"
#include "policy/slurm/ceilings.hpp"

namespace sfit {

/// An amount as the user would write it: time, or memory in the job's own form.
std::string format_limit(Resource resource, double amount, const SubmissionRecord& record);

/// Such as "308M", "at most 1G" or "at least 100M".
std::string format_evidence(Resource resource, const Evidence& need, const SubmissionRecord& record);

/// A clause for each limit that changed, or that should: "raised memory from 1G to 3G (...)".
Words explain_sizing(const Sizing& sizing, const SubmissionRecord& record);

/// "sized its tasks by their inputs: 8 at 1G and 2 at 3G", for these limits of an array's groups.
std::string explain_classes(const Sizing& sizing, const SubmissionRecord& record, const std::vector<Resources>& limits);

/// Such as "--batch-size=64"; empty if the job has no such parameter.
std::string parameter_in(const Identity& identity, const std::string& name);
/// The same for the job that the choice was made for, and the parameter that its need follows.
std::string parameter_of(const Choice& choice, const SubmissionRecord& record);

/// Advice that changes nothing: a likely failure that no limit will fix, and cores that will idle or be too few.
Words advice_on(const Sizing& sizing, const Job& job);

/// "it asks for 3 h, and may have at most 1 h".
std::string describe(const UnmetRequest& unmet);

/// Whether standard error is a terminal, or the settings ask for notes anyway.
bool shows_notes(Notes wanted);

/// Prints each as a line on standard error, if notes are shown.
void show_notes(Notes wanted, const Words& notes);

/// ", which may cost 12 core-hours", for so much time on each task; empty for a core-hour or less. `cpus` counts if it
/// is more than the job asked for.
std::string what_it_may_cost(const SubmissionRecord& record, double seconds, int tasks, int cpus = 0);

/// Empty unless the job looks like one link of a chain of checkpoints.
std::string advice_on_resuming(const Sizing& sizing, const SubmissionRecord& record);

/// Leaves out each note that was due on this same standard error within the last 15 seconds, so that a loop of
/// submissions shows it once. If the state is slow or cannot be written, none is left out.
Words without_repeats(const StatePaths& paths, const Words& notes);

/// Whether nobody has asked this in the last year.
bool is_first_time(const StatePaths& paths, const std::string& key);

} // namespace sfit
