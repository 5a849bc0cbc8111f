#include "wrapper/dependencies.hpp"

#include "policy/slurm/task_set.hpp"
#include "policy/watch/dependency_repair.hpp"

#include <algorithm>

namespace sfit {

ChildOptions options_for_child(const Submission& submission, const StatePaths& paths) {
    constexpr size_t most_terms = 1000; // beyond this the agent does it later, when fewer are left
    const Dependency stated = parse_dependency(submission.get("dependency"));
    bool protect = false;
    const auto [repair, repaired] = repair_dependency(stated, [&](const Dependency::Term& term) {
        const auto parent = term.needs_success() ? read_followed(paths, array_id(term.job)) : std::nullopt;
        protect = protect || (parent && (!parent->retried || !parent->unfinished.empty()));
        Words attempts;
        for (const std::string& id : parent ? parent->unfinished : Words{})
            if (!task_index(term.job) || task_index(id) == task_index(term.job)) attempts.push_back(id);
        const bool expressible =
            attempts.empty() || (term.type == "afterok" && attempts.size() <= (stated.any_of ? 1 : most_terms));
        return parent && parent->retried && expressible ? TermRepair{Repair::replace, attempts} : TermRepair{};
    });

    ChildOptions child;
    if (repair == Repair::replace) child.options.push_back("--dependency=" + format_dependency(repaired));
    const std::string wish = lower_case(submission.get("kill-on-invalid-dep"));
    const auto& directives = submission.header.options;
    if (protect && std::ranges::any_of(directives, [](const Option& o) {
            return o.name == "kill-on-invalid-dep" && lower_case(o.value) == "yes";
        })) {
        child.warning =
            "its #SBATCH --kill-on-invalid-dep=yes cannot be overridden, so it will not wait for a retry of its parent";
    } else if (protect && wish != "no") {
        child.options.emplace_back("--kill-on-invalid-dep=no");
        child.if_never_satisfied = wish == "yes" ? IfNeverSatisfied::cancel : IfNeverSatisfied::as_the_site_does;
    }
    return child;
}

} // namespace sfit
