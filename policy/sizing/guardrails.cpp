#include "policy/sizing/guardrails.hpp"

#include "policy/forecast/need_features.hpp"
#include "policy/history/similarity.hpp"

#include <algorithm>

namespace sfit {
namespace {

using Kind = Evidence::Kind;

constexpr double headroom = 1.25;

bool is_telling(const ObservedNeed& observed) { return observed.need.is_bounded() || observed.need.killed; }

/// The similar job's bounds, as they would be with the job's input.
Evidence scaled_evidence(const Job& job, const SimilarJob& similar, Resource resource) {
    Evidence need = similar.past->observed[resource].need;
    const double growth = input_growth(job, similar);
    need.lower *= growth;
    need.upper *= growth;
    return need;
}

/// The limit that the similar job shows to be enough for the job, or else worth a try.
double limit_shown(const Job& job, const SimilarJob& similar, Resource resource) {
    const ObservedNeed& observed = similar.past->observed[resource];
    const Evidence need = scaled_evidence(job, similar, resource);
    if (!need.is_bounded()) return std::max(need.lower * 2, observed.retrying);
    // Room above a peak that may be page cache would only fill up too.
    const bool keeps_limit = observed.sufficed > 0 && (need.is_wide() || !need.measured);
    return keeps_limit ? std::min(need.upper * headroom, observed.sufficed * input_growth(job, similar))
                       : need.upper * headroom;
}

bool outgrew(const Job& job, const SimilarJob& similar, Resource resource) {
    const Evidence need = scaled_evidence(job, similar, resource);
    const double request = job.request[resource];
    if (!need.killed) return need.lower > request;
    if (need.is_bounded()) return need.lower >= request;
    return std::max(need.lower, similar.past->observed[resource].granted) >= request && !similar.past->killed_by_cut;
}

bool fitted(const Job& job, const SimilarJob& similar, Resource resource) {
    return scaled_evidence(job, similar, resource).upper <= job.request[resource];
}

/// Whether the similar job completed, with the job's request between its bounds.
bool is_undecided(const Job& job, const SimilarJob& similar, Resource resource) {
    return similar.past->observed[resource].need.is_bounded() && !fitted(job, similar, resource) &&
           !outgrew(job, similar, resource);
}

/// The past jobs that are most like the job and tell whether its request is enough, newest first.
std::vector<const SimilarJob*> closest_jobs(const Job& job, Resource resource,
                                            const std::vector<SimilarJob>& similar_jobs) {
    const auto closeness = [&](const SimilarJob& similar) {
        if (similar.similarity < family_similarity || !is_telling(similar.past->observed[resource]) ||
            is_undecided(job, similar, resource))
            return 0;
        const auto invocation = job.identity.invocation;
        if (invocation != 0 && similar.past->job.identity.invocation == invocation) return 3;
        return similar.is_repeat ? 2 : similar.past->job.cpus == job.cpus && !job.identity.name.empty() ? 1 : 0;
    };
    int closest = 1;
    for (const SimilarJob& similar : similar_jobs) closest = std::max(closest, closeness(similar));
    std::vector<const SimilarJob*> family_jobs;
    for (const SimilarJob& similar : similar_jobs)
        if (closeness(similar) == closest) family_jobs.push_back(&similar);
    return family_jobs;
}

/// What the proving job calls for, unless later runs of the same job have completed: then the least that they show.
double limit_after(const Job& job, const SimilarJob& proven_by, Resource resource,
                   const std::vector<SimilarJob>& similar_jobs) {
    const double outgrown = scaled_evidence(job, proven_by, resource).lower;
    std::optional<double> least;
    for (const SimilarJob& similar : similar_jobs) {
        const bool is_later_run = similar.is_repeat && similar.past->ended > proven_by.past->ended &&
                                  similar.past->job.identity.invocation == proven_by.past->job.identity.invocation;
        if (!is_later_run || !is_undecided(job, similar, resource)) continue;
        if (const double limit = limit_shown(job, similar, resource); limit > outgrown)
            least = std::min(least.value_or(limit), limit);
    }
    return least.value_or(limit_shown(job, proven_by, resource));
}

/// Whether the forecast may raise the job. It may not where it rests on upper bounds that prove no need.
bool may_raise(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
               const ResourceStats& stats) {
    constexpr double fewest_overruns = 3;
    bool at_risk = stats.overran.value * std::min(stats.overran.count, 100.0) >= fewest_overruns;
    for (const SimilarJob& similar : similar_jobs) {
        if (similar.similarity < family_similarity || !is_telling(similar.past->observed[resource])) continue;
        const Evidence need = scaled_evidence(job, similar, resource);
        if (need.is_wide()) return false;
        at_risk = at_risk || need.lower > 0.9 * job.request[resource];
    }
    return at_risk;
}

/// A job that keeps running to its limit means to, if a raise made no difference or its owner never minded.
bool runs_out_by_design(const std::vector<const SimilarJob*>& family_jobs, Resource resource) {
    int streak = 0;
    bool raised = false;
    for (const SimilarJob* similar : family_jobs) {
        const ObservedNeed& observed = similar->past->observed[resource];
        if (observed.need.kind() != Kind::killed || observed.sufficed > 0) break;
        ++streak;
        raised = raised || observed.granted > similar->past->job.request[resource];
    }
    return resource == Resource::time && streak >= (raised ? 3 : 8);
}

/// The script itself speaks for a job that the wrapper saw. Where there is only a name, one run may be another job's.
bool is_known_by_script(const Job& job, const SimilarJob& proven_by) {
    return job.identity.invocation != 0 && proven_by.past->job.identity.invocation != 0;
}

bool is_convincing(const Job& job, Resource resource, const std::vector<const SimilarJob*>& latest,
                   const SimilarJob& proven_by, const ResourceStats& stats) {
    if (is_known_by_script(job, proven_by)) return true;
    const auto agrees = [&](size_t rank) { return rank < latest.size() && outgrew(job, *latest[rank], resource); };
    const ObservedNeed& observed = proven_by.past->observed[resource];
    if (observed.need.kind() == Kind::killed && observed.sufficed == 0 && observed.retrying == 0) {
        const bool raises_are_futile = stats.raise_failed.count >= 2 && stats.raise_failed.value > 0.85;
        // A timeout that its owner resubmits unchanged may well be meant, unless more time has helped them before.
        const bool may_be_meant = resource == Resource::time && (!agrees(1) || stats.raise_helps() < 0.15);
        if (raises_are_futile || may_be_meant) return false;
    }
    if (proven_by.is_repeat || job.identity.invocation != 0) return true;
    // Under one name, a job that asks for less than the last did is mostly a smaller job.
    const bool asks_for_less = job.request[resource] < proven_by.past->job.request[resource];
    return !asks_for_less && agrees(1) && (latest.size() < 3 || agrees(2));
}

/// Whether a run under the same name, submitted after the proving job ended, has fitted into what the job requests.
bool is_outdated(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                 const SimilarJob& proven_by) {
    if (job.identity.name.empty() || is_known_by_script(job, proven_by)) return false;
    return std::ranges::any_of(similar_jobs, [&](const SimilarJob& similar) {
        const PastJob& past = *similar.past;
        return similar.similarity >= family_similarity && past.job.submitted > proven_by.past->ended &&
               past.job.cpus == job.cpus && past.job.request[resource] == job.request[resource] &&
               fitted(job, similar, resource);
    });
}

/// How low a cut may go; the request itself where the family has not earned one.
double floor_for(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                 const UserStats& user_stats, int cuts_in_flight) {
    constexpr int recent = 12;
    // The jobs of a burst die together, so the more are in flight, the wider the margin.
    const double burst_margin = std::min(1.5, cuts_in_flight / 8.0);
    const double request = job.request[resource];
    double floor = 0;
    int measured = 0;
    int repeats = 0;
    for (const SimilarJob& similar : similar_jobs) {
        const ObservedNeed& observed = similar.past->observed[resource];
        if (similar.similarity < family_similarity || !is_telling(observed)) continue;
        // A run that shows no more than that its limit sufficed may have needed all of it.
        if (observed.need.is_wide() && observed.need.upper >= 0.95 * observed.sufficed)
            floor = std::max(floor, scaled_evidence(job, similar, resource).upper);
        if (similar.is_repeat && repeats++ == 0 && observed.need.kind() == Kind::killed) return request;
        if (observed.need.kind() != Kind::measured) continue;
        const double need = scaled_need(job, similar, resource);
        if (++measured <= recent && similar.is_repeat) floor = std::max(floor, burst_margin * need);
        // Memory is sampled, so a spike may have been missed.
        if (measured <= 3 && resource == Resource::memory) floor = std::max(floor, 1.1 * need);
    }
    // The forecast can judge a single run only beside its owner's other jobs.
    const int runs_before_a_cut = user_stats.jobs < 10 ? 2 : 1;
    return measured < runs_before_a_cut ? request : floor;
}

} // namespace

Guardrails guardrails_for(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                          const UserStats& user_stats, int cuts_in_flight) {
    const double request = job.request[resource];
    const ResourceStats& stats = user_stats.resource_stats[resource];
    auto family_jobs = closest_jobs(job, resource, similar_jobs);
    if (runs_out_by_design(family_jobs, resource)) return {.floor = request, .by_design = true};

    Guardrails guardrails{.floor = floor_for(job, resource, similar_jobs, user_stats, cuts_in_flight),
                          .may_raise = may_raise(job, resource, similar_jobs, stats)};
    family_jobs.resize(std::min<size_t>(family_jobs.size(), 3));
    for (const SimilarJob* similar : family_jobs) {
        if (!outgrew(job, *similar, resource) || !is_convincing(job, resource, family_jobs, *similar, stats)) break;
        if (is_outdated(job, resource, similar_jobs, *similar)) break;
        const double limit = limit_after(job, *similar, resource, similar_jobs);
        if (limit <= guardrails.proven_limit) continue;
        guardrails.proven_limit = limit;
        guardrails.proven_by = similar->past;
    }
    return guardrails;
}

int cuts_allowed(const History& history, const Job& job) {
    constexpr int runs_to_earn_cuts_back = 6;
    constexpr double cuts_per_completed_run = 8;
    const std::uint32_t family = job_key_of(job).family;
    double completed = 0;
    for (auto past = history.job_keys().rbegin(); past != history.job_keys().rend(); ++past) {
        if (past->family != family) continue;
        if (past->killed_by_cut != 0 && completed < runs_to_earn_cuts_back) return 0;
        if (past->killed_by_cut != 0) break;
        completed += past->completed_runs;
    }
    // Even if all of them die, that must be a small part of this user's jobs; a long record can bear more.
    const double ended = history.user_stats().failure_rates[0].count;
    const double tolerable = 3.5 + std::max(0.07 * ended, 0.25 * (ended - 100));
    return static_cast<int>(std::min(tolerable, cuts_per_completed_run * completed));
}

} // namespace sfit
