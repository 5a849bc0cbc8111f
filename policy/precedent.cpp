#include "policy/precedent.hpp"

#include "policy/kinship.hpp"
#include "policy/need_features.hpp"

#include <algorithm>
#include <span>

namespace sfit {
namespace {

using Kind = Evidence::Kind;

constexpr double headroom = 1.25;
constexpr int runs_before_a_cut = 2;

bool is_telling(const Proof& proof) { return proof.need.kind == Kind::measured || proof.need.kind == Kind::killed; }

/// The limit that the relative shows the job to need.
double limit_shown(const Job& job, const Relative& relative, Resource resource) {
    const Proof& proof = relative.past->proof[resource];
    const double need = scaled_need(job, relative, resource);
    if (proof.need.kind == Kind::measured) return need * headroom;
    // Killed, and then finished with a peak that nobody measured: all that is known is what worked.
    if (proof.sufficed >= proof.need.amount) return proof.sufficed * need / proof.need.amount;
    return std::max(need * 2, proof.retrying);
}

bool outgrew(const Job& job, const Relative& relative, Resource resource) {
    const Proof& proof = relative.past->proof[resource];
    const double need = scaled_need(job, relative, resource);
    if (proof.need.kind == Kind::killed)
        return std::max(need, proof.granted) >= job.request[resource] && !relative.past->killed_by_cut;
    return need > job.request[resource];
}

/// The relatives that are most like the job, newest first.
std::vector<const Relative*> closest_kin(const Job& job, Resource resource, const std::vector<Relative>& relatives) {
    const auto closeness = [&](const Relative& relative) {
        if (relative.kinship < family_kinship || !is_telling(relative.past->proof[resource])) return 0;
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

/// A job that keeps running to its limit means to, if a raise made no difference or its owner never minded.
bool runs_out_by_design(const std::vector<const Relative*>& kin, Resource resource) {
    int streak = 0;
    bool raised = false;
    for (const Relative* relative : kin) {
        const Proof& proof = relative->past->proof[resource];
        if (proof.need.kind != Kind::killed || proof.sufficed > 0) break;
        ++streak;
        raised = raised || proof.granted > relative->past->job.request[resource];
    }
    return resource == Resource::time && streak >= (raised ? 3 : 8);
}

} // namespace

Precedent precedent_for(const Job& job, Resource resource, const std::vector<Relative>& relatives,
                        const Ledger& ledger) {
    const double request = job.request[resource];
    Precedent precedent;
    int measured = 0;
    for (const Relative& relative : relatives) {
        const Proof& proof = relative.past->proof[resource];
        if (relative.kinship < family_kinship || !is_telling(proof)) continue;
        const double need = scaled_need(job, relative, resource);
        precedent.may_raise = precedent.may_raise || need > 0.9 * request;
        if (proof.need.kind != Kind::measured) continue;
        // Memory is sampled, so a spike may have been missed.
        if (++measured <= 3 && resource == Resource::memory) precedent.floor = std::max(precedent.floor, 1.1 * need);
    }
    if (measured < runs_before_a_cut) precedent.floor = request;
    const FadingMean& overran = ledger.habits[resource].overran;
    precedent.may_raise = precedent.may_raise || overran.value * std::min(overran.count, 100.0) >= 3;

    const auto kin = closest_kin(job, resource, relatives);
    if (runs_out_by_design(kin, resource)) return {.floor = request, .by_design = true};
    for (const Relative* relative : std::span(kin).first(std::min<size_t>(kin.size(), 3))) {
        if (!outgrew(job, *relative, resource)) break;
        const double limit = limit_shown(job, *relative, resource);
        if (limit <= precedent.proven_limit) continue;
        precedent.proven_limit = limit;
        precedent.witness = relative->past;
    }
    return precedent;
}

int cuts_allowed(const History& history, const Job& job) {
    constexpr int runs_to_earn_cuts_back = 3;
    constexpr int cuts_per_run = 2;
    const std::uint64_t family = family_key(job.identity);
    int completed = 0;
    for (auto past = history.jobs().rbegin(); past != history.jobs().rend(); ++past) {
        if (past->family != family) continue;
        if (past->killed_by_cut) return completed < runs_to_earn_cuts_back ? 0 : cuts_per_run * completed;
        if (past->ending == Ending::completed) completed += past->runs;
    }
    return cuts_per_run * completed;
}

} // namespace sfit
