// The guardrails of a raise.
#include "policy/sizing/sizing.hpp"

#include "policy/base/numbers.hpp"
#include "policy/history/trend.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace sfit {
namespace {

using Runs = std::vector<const SimilarJob*>;

bool is_same_invocation(const Job& job, const SimilarJob& similar) {
    return job.identity.invocation != 0 && similar.past->job.identity.invocation == job.identity.invocation;
}

bool outgrew(const Job& job, const SimilarJob& similar, Resource resource) {
    const Evidence need = similar.need(resource);
    // A kill does not show by how much its job outgrew the limit, so it speaks for somewhat smaller jobs too.
    if (const Evidence& own = similar.past->observed[resource].need; own.killed && similar.scale[resource].lower < 1 &&
                                                                     (!own.measured || own.is_wide()) &&
                                                                     !similar.past->killed_by_cut)
        return own.lower >= job.request[resource] &&
               (own.is_bounded() ? own.upper : numbers::kill_factor * own.lower) * similar.scale[resource].lower >
                   job.request[resource];
    if (!need.killed || need.is_bounded()) return need.lower > job.request[resource] - (need.killed ? 1e-3 : 0);
    // Slurm's limit may be a moment more than the time that it records.
    const double limit = similar.past->observed[resource].granted * similar.scale[resource].lower;
    return std::max(need.lower, limit) >= job.request[resource] && !similar.past->killed_by_cut;
}

/// How near a past job is: first by its kind, and then by how little it differs. The kinds are this invocation, repeats
/// of this very name, any repeats, and the family with the same CPUs, those with no larger a request first.
std::pair<int, int> nearness(const Job& job, Resource resource, const SimilarJob& similar) {
    const Job& past = similar.past->job;
    const int kind = is_same_invocation(job, similar) ? 5
                     : similar.is_repeat              ? (past.identity.name == job.identity.name ? 4 : 3)
                     : past.cpus != job.cpus          ? 0
                     : past.request[resource] <= job.request[resource] ? 2
                                                                       : 1;
    return {kind, -differences(job.identity, past.identity)};
}

/// The nearest runs of the last few submissions that have any. One that completed with the request between its bounds
/// says neither yes nor no.
Runs nearest_runs(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs) {
    Runs runs;
    std::set<std::string_view> submissions;
    std::pair nearest{1, std::numeric_limits<int>::min()};
    for (const SimilarJob& similar : similar_jobs) {
        if (!similar.tells_of(resource) ||
            (!outgrew(job, similar, resource) && similar.past->observed[resource].need.is_bounded() &&
             similar.need(resource).upper > job.request[resource]))
            continue;
        const auto own = nearness(job, resource, similar);
        if (own < nearest) continue;
        if (std::exchange(nearest, own) < own) {
            runs.clear();
            submissions.clear();
        }
        if (std::ssize(submissions) < numbers::runs_heard) submissions.insert(similar.past->id);
        if (submissions.contains(similar.past->id)) runs.push_back(&similar);
    }
    return runs;
}

/// The limit that the similar job shows to be enough for the job, or else worth a try.
double limit_shown(const SimilarJob& similar, Resource resource) {
    const ObservedNeed& observed = similar.past->observed[resource];
    const Evidence need = similar.need(resource);
    const double scale = similar.scale[resource].upper;
    if (!need.is_bounded())
        return std::max(need.lower * (observed.is_projected() ? numbers::headroom : numbers::kill_factor),
                        observed.retrying * similar.scale[resource].lower);
    // Room above a peak that may be page cache would only fill up too.
    const bool keeps_limit = observed.sufficed > 0 && (observed.need.is_wide() || !need.measured);
    return keeps_limit ? std::min(need.upper * numbers::headroom, observed.sufficed * scale)
                       : need.upper * numbers::headroom;
}

/// What the proving job calls for, unless later runs of the same job have completed: then the least that they show.
double limit_after(const SimilarJob& proven_by, Resource resource, const std::vector<SimilarJob>& similar_jobs) {
    const Evidence proven = proven_by.need(resource);
    std::optional<double> least;
    for (const SimilarJob& similar : similar_jobs) {
        const Evidence& need = similar.past->observed[resource].need;
        const bool is_later_run = similar.is_repeat && similar.past->ended > proven_by.past->ended &&
                                  similar.past->job.identity.invocation == proven_by.past->job.identity.invocation &&
                                  differences(similar.past->job.identity, proven_by.past->job.identity) == 0;
        const bool says_more = need.is_bounded() && (need.is_wide() || !need.measured || !proven.is_bounded());
        if (const double limit = limit_shown(similar, resource);
            is_later_run && says_more && similar.need(resource).upper > proven.lower)
            least = std::min(least.value_or(limit), limit);
    }
    return least.value_or(limit_shown(proven_by, resource));
}

/// Some run of the family must have come near the request; of this invocation, if that has run, and one that differs
/// no more than the nearest do. A guess then goes the further beyond the largest need, the more the needs have
/// differed. Upper bounds prove no need, so they allow none.
double highest_guess(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                     const Runs& nearest) {
    const bool by_invocation = !nearest.empty() && is_same_invocation(job, *nearest[0]);
    const int most_differences = nearest.empty() ? 3 : differences(job.identity, nearest[0]->past->job.identity);
    double least = std::numeric_limits<double>::infinity();
    double largest = 0;
    for (const SimilarJob& similar : similar_jobs) {
        if (!similar.tells_of(resource) || (by_invocation && !is_same_invocation(job, similar)) ||
            differences(job.identity, similar.past->job.identity) > most_differences)
            continue;
        if (similar.past->observed[resource].need.is_wide()) return 0;
        if (similar.need(resource).is_bounded() || similar.past->observed[resource].is_projected())
            least = std::min(least, similar.need(resource).amount());
        largest = std::max(largest, similar.need(resource).lower);
    }
    if (largest <= numbers::near_limit * job.request[resource]) return 0;
    return largest * std::min(numbers::headroom * std::pow(largest / least, 2), numbers::largest_guess);
}

/// The share of the past job's tasks that show this one to need more than it requests.
double share_outgrown(const Job& job, const SimilarJob& similar, Resource resource) {
    if (!outgrew(job, similar, resource)) return 0;
    return similar.scale[resource].lower > numbers::least_change
               ? 1
               : similar.past->observed[resource].share_beyond_request();
}

/// Whether some of the runs that are as near as this one have outgrown the request, but only a rare few.
bool has_outliers(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                  const SimilarJob& nearest) {
    double outgrown = 0;
    double all = 0;
    for (const SimilarJob& similar : similar_jobs) {
        if (!similar.tells_of(resource) || nearness(job, resource, similar) != nearness(job, resource, nearest))
            continue;
        outgrown += share_outgrown(job, similar, resource);
        all += 1;
    }
    return outgrown > 0 && outgrown <= numbers::rare_share * all;
}

} // namespace

Guardrails guardrails_for(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                          bool watched) {
    const Runs nearest = nearest_runs(job, resource, similar_jobs);
    // Every job would pay for more memory, while time is billed only to those that use it.
    if (watched && resource == Resource::memory && !nearest.empty() &&
        has_outliers(job, resource, similar_jobs, *nearest[0])) {
        std::vector<SimilarJob> usual = similar_jobs;
        std::erase_if(usual, [&](const SimilarJob& similar) { return outgrew(job, similar, resource); });
        return guardrails_for(job, resource, usual, false);
    }
    Guardrails guardrails{.highest_guess = highest_guess(job, resource, similar_jobs, nearest)};
    for (const SimilarJob* similar : nearest) {
        // With retries, the cost decides whether a few large tasks are worth a raise for all.
        if (!outgrew(job, *similar, resource) ||
            (watched && share_outgrown(job, *similar, resource) < numbers::most_tasks))
            continue;
        const double limit = limit_after(*similar, resource, similar_jobs);
        if (similar->need(resource).is_bounded() || similar->past->observed[resource].is_projected())
            guardrails.shown_limit = std::max(guardrails.shown_limit, limit);
        if (limit > guardrails.proven_limit) {
            guardrails.proven_limit = limit;
            guardrails.proven_by = similar->past;
        }
    }
    return guardrails;
}

} // namespace sfit
