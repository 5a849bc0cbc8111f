#include "policy/base/evidence.hpp"

#include <algorithm>

namespace sfit {
namespace {

Evidence time_evidence(const Run& run) {
    const double elapsed = run.ending == Ending::segment ? 1 : std::max(1.0, run.elapsed_seconds());
    if (run.ending == Ending::completed) return {.lower = elapsed, .upper = elapsed, .measured = true};
    return {.lower = elapsed, .killed = run.ending == Ending::timeout};
}

double most_memory_needed(const Run& run) {
    const Peak& peak = run.peak;
    const bool sufficed = run.ending == Ending::completed && run.granted.memory;
    return std::max(peak.least, sufficed ? std::min(peak.total, run.granted.memory) : peak.total).count;
}

Evidence memory_evidence(const Run& run) {
    const Peak& peak = run.peak;
    const double granted = run.granted.memory.count;
    Evidence evidence{.lower = peak.least.count};
    if (run.ending == Ending::out_of_memory) {
        evidence.lower = std::max(evidence.lower, granted);
        evidence.killed = evidence.lower > 0;
    } else if (run.ending == Ending::completed) {
        evidence.measured = peak.total && !peak.partial;
        if (evidence.measured)
            evidence.upper = most_memory_needed(run);
        else if (granted > 0)
            evidence.upper = std::max(granted, evidence.lower);
    }
    return evidence;
}

} // namespace

Evidence evidence_of(const Run& run, Resource resource) {
    return resource == Resource::time ? time_evidence(run) : memory_evidence(run);
}

double recorded_use(const Run& run, Resource resource) {
    if (resource == Resource::time) return run.elapsed_seconds();
    return run.peak.sampled ? run.peak.sampled.count : most_memory_needed(run);
}

bool peak_exceeds_limit(const Run& run) {
    return !run.peak.sampled && run.peak.total.count > 1.05 * most_memory_needed(run);
}

std::optional<JobOutcome> outcome_as_requested(const Run& run) {
    if (killed_by_cut(run)) return std::nullopt;
    for (const Resource resource : {Resource::memory, Resource::time}) {
        const double request = run.job.request[resource];
        if (run.ending == Ending::completed && request > 0 && evidence_of(run, resource).lower > request)
            return resource == Resource::time ? JobOutcome::timeout : JobOutcome::out_of_memory;
    }
    return outcome_of(run.ending);
}

} // namespace sfit
