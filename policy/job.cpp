#include "policy/job.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 7> ending_names{"completed", "out_of_memory", "timeout", "failed",
                                                       "cancelled", "interrupted",   "unknown"};

/// Cgroup accounting counts page cache, which fills whatever limit there is.
bool filled_by_cache(const Run& run) {
    if (!run.granted.memory) return false;
    const double share = run.used.memory / run.granted.memory;
    return share >= 0.97 && share <= 1.04;
}

} // namespace

std::string_view name_of(Ending ending) { return ending_names.at(static_cast<size_t>(ending)); }

Ending ending_named(std::string_view name) {
    const auto* found = std::find(ending_names.begin(), ending_names.end(), name);
    return found == ending_names.end() ? Ending::unknown : static_cast<Ending>(found - ending_names.begin());
}

std::optional<Resource> exhausted(Ending ending) {
    if (ending == Ending::timeout) return Resource::time;
    if (ending == Ending::out_of_memory) return Resource::memory;
    return std::nullopt;
}

std::string_view array_id(std::string_view id) { return id.substr(0, id.find('_')); }

Evidence evidence_of(const Run& run, Resource resource) {
    using Kind = Evidence::Kind;
    const bool completed = run.ending == Ending::completed;
    if (resource == Resource::time) {
        const double elapsed = std::max(1.0, run.used[resource]);
        if (run.ending == Ending::timeout) return {Kind::killed, elapsed};
        return {completed ? Kind::measured : Kind::stopped, elapsed};
    }
    if (run.ending == Ending::out_of_memory) {
        const double bound = std::max(run.used[resource], run.granted[resource]);
        return bound > 0 ? Evidence{Kind::killed, bound} : Evidence{};
    }
    if (!run.used.memory || filled_by_cache(run)) return {};
    return {completed && !run.memory_undersampled ? Kind::measured : Kind::stopped, run.used[resource]};
}

std::optional<JobOutcome> outcome_of(Ending ending) {
    switch (ending) {
    case Ending::completed: return JobOutcome::completes;
    case Ending::out_of_memory: return JobOutcome::out_of_memory;
    case Ending::timeout: return JobOutcome::timeout;
    case Ending::failed: return JobOutcome::other_failure;
    default: return std::nullopt;
    }
}

std::optional<JobOutcome> outcome_as_requested(const Run& run) {
    if (killed_by_cut(run)) return std::nullopt;
    for (const Resource resource : {Resource::memory, Resource::time}) {
        const Evidence need = evidence_of(run, resource);
        if (need.kind == Evidence::Kind::measured && run.job.request[resource] > 0 &&
            need.amount > run.job.request[resource])
            return resource == Resource::time ? JobOutcome::timeout : JobOutcome::out_of_memory;
    }
    return outcome_of(run.ending);
}

bool killed_by_cut(const Run& run) {
    const auto resource = exhausted(run.ending);
    return resource && run.granted[*resource] > 0 && run.granted[*resource] < run.job.request[*resource];
}

} // namespace sfit
