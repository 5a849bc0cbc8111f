#include "policy/base/job.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 7> ending_names{"completed", "out_of_memory", "timeout", "failed",
                                                       "cancelled", "interrupted",   "unknown"};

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

std::optional<JobOutcome> outcome_of(Ending ending) {
    switch (ending) {
    case Ending::completed: return JobOutcome::completes;
    case Ending::out_of_memory: return JobOutcome::out_of_memory;
    case Ending::timeout: return JobOutcome::timeout;
    case Ending::failed: return JobOutcome::other_failure;
    default: return std::nullopt;
    }
}

bool killed_by_cut(const Run& run) {
    const auto resource = exhausted(run.ending);
    return resource && run.granted[*resource] > 0 && run.granted[*resource] < run.job.request[*resource];
}

} // namespace sfit
