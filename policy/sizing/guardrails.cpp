#include "policy/sizing/guardrails.hpp"

#include "policy/forecast/need_features.hpp"
#include "policy/history/similarity.hpp"

#include <algorithm>
#include <span>

namespace sfit {
namespace {

using Kind = Evidence::Kind;

constexpr double headroom = 1.25;

bool is_telling(const Proof& proof) { return proof.need.is_bounded() || proof.need.killed; }

/// The relative's bounds, as they would be with the job's input.
Evidence scaled_evidence(const Job& job, const Relative& relative, Resource resource) {
    Evidence need = relative.past->proof[resource].need;
    const double growth = input_growth(job, relative);
    need.lower *= growth;
    need.upper *= growth;
    return need;
}

/// The limit that the relative shows to be enough for the job, or else worth a try.
double limit_shown(const Job& job, const Relative& relative, Resource resource) {
    const Proof& proof = relative.past->proof[resource];
    const Evidence need = scaled_evidence(job, relative, resource);
    if (!need.is_bounded()) return std::max(need.lower * 2, proof.retrying);
    // Room above a peak that may be page cache would only fill up too.
    const bool keeps_limit = proof.sufficed > 0 && (need.is_wide() || !need.measured);
    return keeps_limit ? std::min(need.upper * headroom, proof.sufficed * input_growth(job, relative))
                       : need.upper * headroom;
}

bool outgrew(const Job& job, const Relative& relative, Resource resource) {
    const Evidence need = scaled_evidence(job, relative, resource);
    const double request = job.request[resource];
    if (!need.killed) return need.lower > request;
    if (need.is_bounded()) return need.lower >= request;
    return std::max(need.lower, relative.past->proof[resource].granted) >= request && !relative.past->killed_by_cut;
}

bool fitted(const Job& job, const Relative& relative, Resource resource) {
    return scaled_evidence(job, relative, resource).upper <= job.request[resource];
}

/// Whether the relative completed, with the job's request between its bounds.
bool is_undecided(const Job& job, const Relative& relative, Resource resource) {
    return relative.past->proof[resource].need.is_bounded() && !fitted(job, relative, resource) &&
           !outgrew(job, relative, resource);
}

/// The relatives that are most like the job and tell whether its request is enough, newest first.
std::vector<const Relative*> closest_kin(const Job& job, Resource resource, const std::vector<Relative>& relatives) {
    const auto closeness = [&](const Relative& relative) {
        if (relative.kinship < family_kinship || !is_telling(relative.past->proof[resource]) ||
            is_undecided(job, relative, resource))
            return 0;
        const auto invocation = job.identity.invocation;
        if (invocation != 0 && relative.past->job.identity.invocation == invocation) return 3;
        return relative.twin ? 2 : relative.past->job.cpus == job.cpus && !job.identity.name.empty() ? 1 : 0;
    };
    int closest = 1;
    for (const Relative& relative : relatives) closest = std::max(closest, closeness(relative));
    std::vector<const Relative*> kin;
    for (const Relative& relative : relatives)
        if (closeness(relative) == closest) kin.push_back(&relative);
    return kin;
}

/// What the witness calls for, unless later runs of the same job have completed: then the least that they show.
double limit_after(const Job& job, const Relative& witness, Resource resource, const std::vector<Relative>& relatives) {
    const double outgrown = scaled_evidence(job, witness, resource).lower;
    std::optional<double> least;
    for (const Relative& relative : relatives) {
        const bool is_later_run = relative.twin && relative.past->ended > witness.past->ended &&
                                  relative.past->job.identity.invocation == witness.past->job.identity.invocation;
        if (!is_later_run || !is_undecided(job, relative, resource)) continue;
        if (const double limit = limit_shown(job, relative, resource); limit > outgrown)
            least = std::min(least.value_or(limit), limit);
    }
    return least.value_or(limit_shown(job, witness, resource));
}

/// Whether the forecast may raise the job. It may not where it rests on upper bounds that prove no need.
bool may_raise(const Job& job, Resource resource, const std::vector<Relative>& relatives, const Habits& habits) {
    constexpr double overruns_that_make_a_habit = 3;
    bool at_risk = habits.overran.value * std::min(habits.overran.count, 100.0) >= overruns_that_make_a_habit;
    for (const Relative& relative : relatives) {
        if (relative.kinship < family_kinship || !is_telling(relative.past->proof[resource])) continue;
        const Evidence need = scaled_evidence(job, relative, resource);
        if (need.is_wide()) return false;
        at_risk = at_risk || need.lower > 0.9 * job.request[resource];
    }
    return at_risk;
}

/// A job that keeps running to its limit means to, if a raise made no difference or its owner never minded.
bool runs_out_by_design(const std::vector<const Relative*>& kin, Resource resource) {
    int streak = 0;
    bool raised = false;
    for (const Relative* relative : kin) {
        const Proof& proof = relative->past->proof[resource];
        if (proof.need.kind() != Kind::killed || proof.sufficed > 0) break;
        ++streak;
        raised = raised || proof.granted > relative->past->job.request[resource];
    }
    return resource == Resource::time && streak >= (raised ? 3 : 8);
}

/// The script itself speaks for a job that the wrapper saw. Where there is only a name, one run may be another job's.
bool is_known_by_script(const Job& job, const Relative& witness) {
    return job.identity.invocation != 0 && witness.past->job.identity.invocation != 0;
}

bool is_convincing(const Job& job, Resource resource, const std::vector<const Relative*>& latest,
                   const Relative& witness, const Habits& habits) {
    if (is_known_by_script(job, witness)) return true;
    const auto agrees = [&](size_t rank) { return rank < latest.size() && outgrew(job, *latest[rank], resource); };
    const Proof& proof = witness.past->proof[resource];
    if (proof.need.kind() == Kind::killed && proof.sufficed == 0 && proof.retrying == 0) {
        const bool raises_are_futile = habits.raise_failed.count >= 2 && habits.raise_failed.value > 0.85;
        // A timeout that its owner resubmits unchanged may well be meant, unless more time has helped them before.
        const bool may_be_meant = resource == Resource::time && (!agrees(1) || habits.raise_helps() < 0.15);
        if (raises_are_futile || may_be_meant) return false;
    }
    if (witness.twin || job.identity.invocation != 0) return true;
    // Under one name, a job that asks for less than the last did is mostly a smaller job.
    const bool asks_for_less = job.request[resource] < witness.past->job.request[resource];
    return !asks_for_less && agrees(1) && (latest.size() < 3 || agrees(2));
}

/// Whether a run under the same name, submitted after the witness ended, has fitted into what the job requests.
bool is_outdated(const Job& job, Resource resource, const std::vector<Relative>& relatives, const Relative& witness) {
    if (job.identity.name.empty() || is_known_by_script(job, witness)) return false;
    return std::any_of(relatives.begin(), relatives.end(), [&](const Relative& relative) {
        const PastJob& past = *relative.past;
        return relative.kinship >= family_kinship && past.job.submitted > witness.past->ended &&
               past.job.cpus == job.cpus && past.job.request[resource] == job.request[resource] &&
               fitted(job, relative, resource);
    });
}

/// How low a cut may go; the request itself where the family has not earned one.
double floor_for(const Job& job, Resource resource, const std::vector<Relative>& relatives, const Ledger& ledger,
                 int cuts_in_flight) {
    constexpr int recent = 12;
    // The jobs of a burst die together, so the more are in flight, the wider the berth.
    const double burst_margin = std::min(1.5, cuts_in_flight / 8.0);
    const double request = job.request[resource];
    double floor = 0;
    int measured = 0;
    int twins = 0;
    for (const Relative& relative : relatives) {
        const Proof& proof = relative.past->proof[resource];
        if (relative.kinship < family_kinship || !is_telling(proof)) continue;
        // A run that shows no more than that its limit sufficed may have needed all of it.
        if (proof.need.is_wide() && proof.need.upper >= 0.95 * proof.sufficed)
            floor = std::max(floor, scaled_evidence(job, relative, resource).upper);
        if (relative.twin && twins++ == 0 && proof.need.kind() == Kind::killed) return request;
        if (proof.need.kind() != Kind::measured) continue;
        const double need = scaled_need(job, relative, resource);
        if (++measured <= recent && relative.twin) floor = std::max(floor, burst_margin * need);
        // Memory is sampled, so a spike may have been missed.
        if (measured <= 3 && resource == Resource::memory) floor = std::max(floor, 1.1 * need);
    }
    // The forecast can judge a single run only beside its owner's other jobs.
    const int runs_before_a_cut = ledger.jobs < 10 ? 2 : 1;
    return measured < runs_before_a_cut ? request : floor;
}

} // namespace

Precedent precedent_for(const Job& job, Resource resource, const std::vector<Relative>& relatives, const Ledger& ledger,
                        int cuts_in_flight) {
    const double request = job.request[resource];
    const Habits& habits = ledger.habits[resource];
    auto kin = closest_kin(job, resource, relatives);
    if (runs_out_by_design(kin, resource)) return {.floor = request, .by_design = true};

    Precedent precedent{.floor = floor_for(job, resource, relatives, ledger, cuts_in_flight),
                        .may_raise = may_raise(job, resource, relatives, habits)};
    kin.resize(std::min<size_t>(kin.size(), 3));
    for (const Relative* relative : kin) {
        if (!outgrew(job, *relative, resource) || !is_convincing(job, resource, kin, *relative, habits)) break;
        if (is_outdated(job, resource, relatives, *relative)) break;
        const double limit = limit_after(job, *relative, resource, relatives);
        if (limit <= precedent.proven_limit) continue;
        precedent.proven_limit = limit;
        precedent.witness = relative->past;
    }
    return precedent;
}

int cuts_allowed(const History& history, const Job& job) {
    constexpr int runs_to_earn_cuts_back = 6;
    constexpr double cuts_per_completed_run = 8;
    const std::uint32_t family = trace_of(job).family;
    double completed = 0;
    for (auto past = history.traces().rbegin(); past != history.traces().rend(); ++past) {
        if (past->family != family) continue;
        if (past->killed_by_cut != 0 && completed < runs_to_earn_cuts_back) return 0;
        if (past->killed_by_cut != 0) break;
        completed += past->completed_runs;
    }
    // Even if all of them die, that must be a small part of this user's jobs; a long record can bear more.
    const double ended = history.ledger().failure_rates[0].count;
    const double bearable = 3.5 + std::max(0.07 * ended, 0.25 * (ended - 100));
    return static_cast<int>(std::min(bearable, cuts_per_completed_run * completed));
}

} // namespace sfit
