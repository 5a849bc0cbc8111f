// Which nodes are to blame for a submission's failures, and whether it can do without them.
#pragma once

#include "policy/watch/job_matching.hpp"

namespace sfit {

/// A node is soon drained or mended, so the blame does not last.
constexpr Seconds exclusion_span = std::chrono::hours(6);
/// An attempt that fails so soon has hardly begun its work.
constexpr Seconds quick_failure = Minutes(2);
/// It takes so many of those to blame a node.
constexpr int fewest_failures = 3;

/// The nodes that the submission's tasks are kept off now, sorted.
Words excluded_nodes(const Watch& watch, Instant now);

/// What the task's next attempt needs of a node.
NodeNeeds needs_of(const SubmissionRecord& record, const Task& task);

/// Those of the attempt's nodes that the evidence names; all of them if it names none.
Words suspects_among(const std::string& nodes, const Words& evidence);

/// Whether enough nodes would be left for the task, and at least half of those that could run it.
bool can_exclude(const Site& site, const Watch& watch, const Task& task, const Words& nodes, Instant now,
                 bool is_guess = false);

/// The nodes and all that have the same CPUs, memory, GPUs and features, unless that would leave too few for the task.
Words with_their_kind(const Site& site, const Watch& watch, const Task& task, const Words& nodes, Instant now);

/// Keeps the submission's tasks off the nodes. Those that were only guessed at make room for others.
void exclude_nodes(Watch& watch, const Words& nodes, Instant now, bool is_guess = false);
/// Takes back the blame that this task put on nodes, unless another task has got on by leaving them.
void clear_blame(Watch& watch, const Task& task);

/// Whether the task has failed so soon, and for such a reason, that its node may yet be blamed.
bool awaits_blame(const Task& task, Instant now);

struct Gathering {
    TaskRefs failures; ///< the quick ones on those nodes, or on one that is excluded already
    Words nodes;       ///< where three or more have failed quickly and none gets on, while most do elsewhere
};
/// `kin` are an array, or separate jobs of one script.
Gathering failures_on_bad_nodes(const std::vector<Watch*>& kin, const Queue& queue, Instant now);

/// The host list that a job should exclude: what it has, less what sfit had added, and with what sfit wants.
std::string merged_exclusion(const std::string& present, const std::string& owners, const Words& added,
                             const Words& wanted);

} // namespace sfit
