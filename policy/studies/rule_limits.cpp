#include "policy/studies/rule_limits.hpp"

#include "policy/base/evidence.hpp"
#include "policy/base/numbers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace sfit {
namespace {

/// Samples miss most of a short task, and its start can be slow.
constexpr Resources least_rule_limits{Minutes(10), {256}};

/// What a rule's runs show of one resource.
struct ShownNeed {
    std::int64_t measured = 0;
    std::int64_t unmeasured = 0; ///< though they completed
    std::int64_t killed = 0;
    double largest = 0;    ///< of the completed runs
    bool is_wide = false;  ///< which may have needed much less
    double unfinished = 0; ///< the most that another run had reached
};

ShownNeed need_shown(const std::vector<Run>& runs, Resource resource) {
    ShownNeed shown;
    for (const Run& run : runs) {
        const Evidence need = evidence_of(run, resource);
        shown.killed += need.killed ? 1 : 0;
        if (run.ending != Ending::completed) {
            shown.unfinished = std::max(shown.unfinished, need.lower);
            continue;
        }
        const bool is_known = need.measured && recorded_use(run, resource) > 0;
        ++(is_known ? shown.measured : shown.unmeasured);
        if (const double use = is_known ? need.upper : recorded_use(run, resource); use > shown.largest) {
            shown.largest = use;
            shown.is_wide = need.is_wide();
        }
    }
    return shown;
}

/// Whether a task ran out of memory at an unknown limit, and no other attempt at it has shown its need.
bool has_blind_kill(const std::vector<Run>& runs) {
    std::set<std::uint64_t> measured;
    for (const Run& run : runs)
        if (run.job.identity.invocation != 0 && evidence_of(run, Resource::memory).measured)
            measured.insert(run.job.identity.invocation);
    return std::ranges::any_of(runs, [&](const Run& run) {
        return run.ending == Ending::out_of_memory && !evidence_of(run, Resource::memory).killed &&
               !measured.contains(run.job.identity.invocation);
    });
}

/// Empty if nothing stands in the way of a limit.
std::string why_no_limit(const std::vector<Run>& runs, const ShownNeed& shown, Resource resource) {
    if (resource == Resource::memory && std::ranges::any_of(runs, [](const Run& run) { return run.nodes > 1; }))
        return "its jobs span several nodes";
    if (resource == Resource::memory && has_blind_kill(runs))
        return "a task was killed at a limit that is not on record";
    const std::int64_t telling = shown.measured + shown.killed;
    if (shown.unmeasured > telling)
        return fmt::format("its use is not known for {} of {}", shown.unmeasured, counted(std::ssize(runs), "run"));
    if (telling < numbers::runs_before_a_cut)
        return fmt::format("it takes {} runs that show a need, and there {} {}", numbers::runs_before_a_cut,
                           telling == 1 ? "is" : "are", telling);
    return "";
}

/// The room above each need shrinks as the runs grow in number. It stops at the limit that the run had, if that left
/// some room. Room above a peak that may be page cache would only fill up too.
double with_room(const std::vector<Run>& runs, Resource resource, std::int64_t measured) {
    const bool is_time = resource == Resource::time;
    const double margin = (is_time ? numbers::time_margin : numbers::memory_margin) * (1 + 1 / std::sqrt(measured));
    double limit = 0;
    for (const Run& run : runs) {
        const Evidence need = evidence_of(run, resource);
        if (run.ending != Ending::completed) continue;
        const double use = need.measured ? need.upper : recorded_use(run, resource);
        const double least = std::max(use, need.lower * (is_time ? numbers::headroom : numbers::memory_margin));
        const double granted = run.granted[resource];
        limit = std::max(limit, granted > 0 ? std::min(margin * use, std::max(granted, least)) : margin * use);
    }
    return limit;
}

/// The longest time that the partitions of these runs allow, or else that the site does; zero for no limit.
double longest_allowed(const std::vector<Run>& runs, const Site& site) {
    Site used;
    for (const Partition& partition : site.partitions)
        if (std::ranges::any_of(runs, [&](const Run& run) { return run.job.partition == partition.name; }))
            used.partitions.push_back(partition);
    return seconds_in(longest_limit(used.partitions.empty() ? site : used));
}

RuleLimit rule_limit(const WorkflowRule& rule, Resource resource, const Site& site) {
    const ShownNeed shown = need_shown(rule.runs, resource);
    RuleLimit limit{.reason = why_no_limit(rule.runs, shown, resource)};
    if (!limit.reason.empty()) return limit;
    Words facts;
    const std::int64_t heard = std::max<std::int64_t>(shown.measured, 1);
    double wanted = with_room(rule.runs, resource, heard) + (resource == Resource::memory ? rule.unmeasured.count : 0);
    if (shown.largest > 0)
        facts.push_back(fmt::format("{} used at most {}{}", counted(heard, "run"),
                                    format_amount(resource, shown.largest),
                                    shown.is_wide ? ", with any page cache" : ""));
    if (shown.unfinished >= shown.largest) {
        wanted = std::max(wanted, numbers::kill_factor * shown.unfinished);
        facts.push_back(fmt::format("a run did not finish within {}", format_amount(resource, shown.unfinished)));
    }
    limit.first = std::max(round_limit(resource, wanted), least_rule_limits[resource]);
    limit.reason = join(facts, "; ");
    for (const Run& run : rule.runs)
        if (run.ending == Ending::completed) limit.former = std::max(limit.former, run.granted[resource]);
    // A ceiling below what a run has reached is another cluster's.
    if (const double longest = resource == Resource::time ? longest_allowed(rule.runs, site) : 0;
        longest > 0 && longest + seconds_in(Minutes(2)) >= shown.unfinished && longest >= shown.largest) {
        limit.ceiling = longest;
        limit.first = std::min(limit.first, longest);
        limit.former = std::min(limit.former, longest);
    }
    return limit;
}

} // namespace

std::vector<RuleLimits> limits_of(const std::vector<WorkflowRule>& rules, const Site& site) {
    std::vector<RuleLimits> all;
    all.reserve(rules.size());
    for (const WorkflowRule& rule : rules)
        all.push_back({rule.name,
                       rule.lost_colons,
                       {rule_limit(rule, Resource::time, site), rule_limit(rule, Resource::memory, site)}});
    return all;
}

} // namespace sfit
