#include "wrapper/dependencies.hpp"

#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>

namespace sfit {

ChildOptions options_for_child(const Submission& submission, const StatePaths& paths) {
    constexpr size_t most_terms = 1000; // beyond this the agent does it later, when fewer are left
    const Dependency stated = parse_dependency(submission.get("dependency"));
    Dependency translated{.any_of = stated.any_of};
    bool protect = false;
    bool changed = false;
    bool met = false;
    for (const auto& term : stated.terms) {
        const auto parent = term.needs_success() ? read_followed(paths, array_id(term.job)) : std::nullopt;
        protect = protect || (parent && (!parent->retried || !parent->unfinished.empty()));
        Words attempts;
        for (const std::string& id : parent ? parent->unfinished : Words{})
            if (!task_index(term.job) || task_index(id) == task_index(term.job)) attempts.push_back(id);
        const bool expressible =
            attempts.empty() || (term.type == "afterok" && attempts.size() <= (stated.any_of ? 1 : most_terms));
        if (!parent || !parent->retried || !expressible) {
            translated.terms.push_back(term);
            continue;
        }
        changed = true;
        met = met || (stated.any_of && attempts.empty());
        for (auto& id : attempts) translated.terms.push_back({"afterok", std::move(id)});
    }

    ChildOptions child;
    if (changed) child.options.push_back("--dependency=" + (met ? "" : format_dependency(translated)));
    const std::string wish = lower_case(submission.get("kill-on-invalid-dep"));
    const auto& directives = submission.header.options;
    if (protect && std::any_of(directives.begin(), directives.end(), [](const Option& o) {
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
