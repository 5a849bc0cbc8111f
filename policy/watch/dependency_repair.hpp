// Slurm judges a dependency by a parent's first attempt. The wrapper and the agent point it at the retries instead.
#pragma once

#include "policy/slurm/dependency.hpp"
#include "policy/watch/job_matching.hpp"

#include <functional>

namespace sfit {

enum class Repair { none, replace, wait, never_satisfied };

/// What has become of the parent that one term names.
struct TermRepair {
    Repair repair = Repair::none;
    Words attempts;           ///< that take its place, and must still succeed
    bool corresponds = false; ///< it is the one task that has the child's number, so all such children can share a term
};

/// What is to become of a child, and for `replace` its new dependency, which is empty if it is met.
std::pair<Repair, Dependency> repair_dependency(const Dependency& old,
                                                const std::function<TermRepair(const Dependency::Term&)>& repair_of);

/// For a term that Slurm counts as failed, and that names this watched job or one of its tasks.
TermRepair repair_for_parent(Watch& parent, std::optional<int> number, const Queue& queue);

} // namespace sfit
