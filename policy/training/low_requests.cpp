#include "policy/training/low_requests.hpp"

#include "policy/base/text.hpp"
#include "policy/history/history.hpp"

#include <cmath>
#include <unordered_map>

namespace sfit {
namespace {

/// From 0 to 1, and the same for the same text.
double lot_of(const std::string& text) {
    return std::ldexp(static_cast<double>(fingerprint(text) * 0x9e3779b97f4a7c15 >> 11U), -53);
}

} // namespace

std::vector<Run> with_low_requests(std::vector<Run> runs, std::uint64_t seed) {
    constexpr double share_of_groups = 0.15; // for each resource
    const auto group_of = [&](const Run& run) {
        const JobKey key = job_key_of(run.job);
        return run.user + ' ' + std::to_string(seed + (key.family ^ key.time_key ^ key.size_key));
    };
    std::unordered_map<std::string, Resources> requests;
    for (const Run& run : runs) {
        const std::string group = group_of(run);
        if (run.ending != Ending::completed || requests.contains(group)) continue;
        Resources& request = requests[group] = run.job.request;
        const double lot = lot_of(group);
        const Resource resource = lot < share_of_groups ? Resource::time : Resource::memory;
        // From a quarter of the need up to all of it.
        const double low = recorded_use(run, resource) * std::pow(4, -std::pow(lot_of(group + " factor"), 2));
        if (lot < 2 * share_of_groups && low > 0)
            request.set(resource, std::min(request[resource], unbounded[resource].round_up(low)));
    }
    for (Run& run : runs) {
        const auto request = requests.find(group_of(run));
        if (request == requests.end() || request->second == run.job.request) continue;
        run.job.request = request->second;
        if (run.ending == Ending::completed) {
            // Its peak was a true need, as far as any is known.
            run.peak.least = {recorded_use(run, Resource::memory)};
            continue;
        }
        run.granted = run.job.request;
        run.elapsed = std::min(run.elapsed, run.granted.time);
        run.ended = run.started + run.elapsed;
    }
    return runs;
}

Run as_enforced(const Run& run) {
    constexpr double share_killed = 0.3;
    Run shown = run;
    for (const Resource resource : all_resources) {
        const double request = run.job.request[resource];
        if (run.ending != Ending::completed || request <= 0 || evidence_of(run, resource).lower <= request ||
            lot_of(run.id) >= share_killed)
            continue;
        shown.granted = run.job.request;
        shown.ending = resource == Resource::time ? Ending::timeout : Ending::out_of_memory;
        shown.elapsed = std::min(run.elapsed, run.job.request.time);
        shown.peak = {};
    }
    return shown;
}

} // namespace sfit
