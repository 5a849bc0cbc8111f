#include "wrapper/dependencies.hpp"

#include "common/os/slurm_command.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/dependency_repair.hpp"
#include "wrapper/deadline.hpp"

#include <algorithm>
#include <set>

namespace sfit {

namespace {

/// A parent that has been retried, by the agent's last word and by the queue as it is now.
struct RetriedParent {
    Words unfinished;
    bool confirmed = false; ///< by the queue; if not, its owner may have requeued a task that is not listed
};

/// Nothing if Slurm's own reading of the id is right: it is still the one job, or has been given to another.
std::optional<RetriedParent> look_up(const std::string& job_id, const Followed& followed) {
    if (!followed.retried || followed.unfinished == Words{job_id}) return std::nullopt;
    // Asked for one job that it has forgotten, squeue fails; asked for a list, it does not.
    const auto rows = within(std::chrono::milliseconds(400), [job_id] {
                          return try_slurm({"squeue", "--me", "--all", "--array", "--noheader", "--states=all",
                                            fmt::format("--jobs={0},{0}", job_id),
                                            "--Format=JobArrayID:0|,State:0|,SubmitTime:0|,RestartCnt:0|"});
                      }).value_or(std::nullopt);
    std::set<std::string> unfinished(followed.unfinished.begin(), followed.unfinished.end());
    for (std::string_view rest = rows ? std::string_view(*rows) : ""; !rest.empty();) {
        std::string_view row = take_until(rest, '\n');
        const std::string id(trim(take_until(row, '|')));
        const JobState state = job_state_named(take_until(row, '|'));
        const Instant submitted(Seconds(parse_integer(take_until(row, '|')).value_or(0)));
        const bool is_newer = submitted > followed.known_until && followed.known_until != Instant{};
        if (array_id(id) != job_id) continue;
        if (take_until(row, '|') == "0" && is_newer && submitted > followed.known_until + Seconds(5))
            return std::nullopt;
        if (!job_has_ended(state) || (is_newer && state != JobState::completed)) unfinished.insert(id);
    }
    return RetriedParent{{unfinished.begin(), unfinished.end()}, rows.has_value()};
}

TermRepair repair_term(const Dependency::Term& term, const RetriedParent& parent, bool any_of) {
    constexpr size_t most_terms = 1000; // beyond this the agent does it later, when fewer are left
    Words attempts;
    for (const std::string& id : parent.unfinished)
        if (!task_index(term.job) || task_index(id) == task_index(term.job)) attempts.push_back(id);
    // The stated term then stays beside the retries. If Slurm counts it as failed, the agent mends that.
    if (!parent.confirmed && (attempts.empty() || !any_of) && !holds(attempts, term.job)) attempts.push_back(term.job);
    const bool expressible =
        attempts.empty() || (term.type == "afterok" && attempts.size() <= (any_of ? 1 : most_terms));
    return expressible && attempts != Words{term.job} ? TermRepair{Repair::replace, attempts} : TermRepair{};
}

} // namespace

ChildOptions options_for_child(const Submission& submission, const StatePaths& paths) {
    const Dependency stated = parse_dependency(submission.get("dependency"));
    bool protect = false;
    std::map<std::string, std::optional<RetriedParent>> parents;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
    const auto [repair, repaired] = repair_dependency(stated, [&](const Dependency::Term& term) {
        const std::string id(array_id(term.job));
        const auto followed = term.needs_success() ? read_followed(paths, id) : std::nullopt;
        if (!followed) return TermRepair{};
        if (!parents.contains(id))
            parents[id] = followed->retried && std::chrono::steady_clock::now() > deadline
                              ? RetriedParent{followed->unfinished}
                              : look_up(id, *followed);
        const auto& parent = parents[id];
        protect = protect || !parent || !parent->confirmed || !parent->unfinished.empty();
        return parent ? repair_term(term, *parent, stated.any_of) : TermRepair{};
    });
    ChildOptions child;
    if (repair == Repair::replace) {
        const std::string text = format_dependency(repaired);
        child.options.push_back("--dependency=" + text);
        child.change = text.empty() ? "its dependency is met already, by a retry of its parent"
                                    : fmt::format("its parent has been retried, so it waits for {}{}",
                                                  text.substr(0, 200), text.size() > 200 ? "..." : "");
    }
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
