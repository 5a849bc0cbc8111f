#include "policy/timeline.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace sfit {

std::vector<Run> usable_runs(std::vector<Run> runs, bool soft_limits) {
    std::erase_if(runs, [](const Run& run) {
        return run.used.time <= Seconds(0) || run.job.cpus <= 0 || run.job.request.time <= Seconds(0);
    });
    for (Run& run : runs) {
        if (soft_limits || run.ending != Ending::completed) continue;
        for (const Resource resource : all_resources)
            if (run.granted[resource] > 0) run.used.set(resource, std::min(run.used[resource], run.granted[resource]));
    }
    std::stable_sort(runs.begin(), runs.end(),
                     [](const Run& a, const Run& b) { return a.job.submitted < b.job.submitted; });
    return runs;
}

void walk_timeline(const std::vector<Run>& by_submission,
                   const std::function<void(const Run&, const History&)>& visit) {
    std::unordered_map<std::string, History> histories;
    std::multimap<Instant, const Run*> running;
    for (const Run& run : by_submission) {
        while (!running.empty() && running.begin()->first < run.job.submitted) {
            const Run& ended = *running.extract(running.begin()).mapped();
            histories[ended.user].add(ended);
        }
        visit(run, histories[run.user]);
        running.emplace(run.ended, &run);
    }
}

} // namespace sfit
