#include "agent/sync.hpp"

#include "agent/commands/commands.hpp"
#include "agent/console.hpp"
#include "agent/housekeeping.hpp"
#include "agent/intake.hpp"
#include "agent/knowledge.hpp"
#include "agent/slurm_cluster.hpp"
#include "common/system.hpp"

#include <thread>
#include <utility>

namespace sfit {

int sync_command(bool background) {
    const Config config = load_config();
    const StatePaths paths = state_paths(config);

    SlurmCluster cluster(paths.saved());
    auto store = background ? Store::try_open_to_write(paths, Seconds(10)) : Store::open_to_write(paths);
    if (!store) return 0;
    drain_spool(*store);
    bool unpublished = refresh_site(*store, cluster, background ? Minutes(30) : Minutes(0)) || !background ||
                       !snapshot_is_usable(paths);
    const auto cuts = landed_cuts(*store, cluster);

    const Instant until = now();
    std::int64_t new_runs = 0;
    for (Progress progress("reading accounting");;) {
        if (std::exchange(unpublished, false)) publish_snapshot(*store, load_model(paths), config);
        const SyncStep step = sync_window(*store, cluster, until, config.history_days);
        new_runs += step.new_runs;
        unpublished = step.new_runs > 0;
        progress.show(step.done);
        if (step.done >= 1) break;
        // The agent may be waiting to rescue a job.
        store.reset();
        if (Lease::holder(paths.agent_lease())) std::this_thread::sleep_for(std::chrono::milliseconds(100));
        store = Store::open_to_write(paths);
    }
    if (unpublished) publish_snapshot(*store, load_model(paths), config);
    settle_cuts(*store, cuts);
    tidy(*store, now());
    if (background) return 0;
    if (!stored_site(*store).has_accounting)
        warn("this cluster keeps no accounting, so sfit learns only from the jobs that it watches");
    fmt::print("learned {}; the history has {} of yours\n", counted(new_runs, "new run"), count_own_runs(*store));
    return 0;
}

} // namespace sfit
