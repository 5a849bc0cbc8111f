#include "agent/sentinels.hpp"

#include "agent/store/watch_table.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/dependency.hpp"
#include "wrapper/sentinel.hpp"

#include <set>

namespace sfit {

void post_missing_sentinels(Store& store, Cluster& cluster, const Config& config, bool unsettled) {
    const Queue queue = cluster.queue();
    std::set<std::string, std::less<>> guarded; // the empty id stands for "now"
    for (const auto& [id, job] : queue) {
        if (job.name != sentinel_name || job.has_ended() || id == variable_or_empty("SLURM_JOB_ID")) continue;
        const auto terms = parse_dependency(job.dependency).terms;
        guarded.insert(terms.empty() ? "" : terms[0].job);
    }
    for (const Watch& watch : load_open_watches(store)) {
        for (const Task& task : watch.tasks) {
            const auto job = queue.find(task.slurm_id);
            const bool live = task.state == TaskState::watching && job != queue.end() && !job->second.has_ended();
            if (task.concluded() || (!live && !unsettled)) continue;
            const std::string parent(live ? array_id(task.slurm_id) : "");
            if (!guarded.insert(parent).second) continue;
            store.require_lease();
            post_sentinel(store.paths(), config, parent, watch.record.placement.account);
        }
    }
}

} // namespace sfit
