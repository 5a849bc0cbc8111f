#include "agent/commands/commands.hpp"
#include "agent/learning/intake.hpp"
#include "agent/migration/stand_ins.hpp"
#include "agent/output/console.hpp"
#include "agent/slurm/slurm_cluster.hpp"
#include "agent/store/job_lookup.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// The agent would do it too, but its owner should not have to wait for that, or wonder.
void cancel_on_target(Connections& connections, const Config& config, const Trip& trip, const std::string& job) {
    try {
        if (!trip.remote_id.empty() && !trip.ending)
            connections.target(present_settings(trip, config.targets)).cancel(trip.remote_id);
        fmt::print("job {} is {} {}\n", job, trip.remote_id.empty() ? "withdrawn from" : "cancelled on",
                   trip.target.name);
    } catch (const Error& error) {
        warn(fmt::format("job {} is not yet cancelled on {}: {}; the agent will keep trying", job, trip.target.name,
                         error.what()));
    }
}

void forget(Store& store, Connections& connections, const Config& config, const std::string& text) {
    NamedJob job = find_named_job(store, text);
    const std::string& token = job.watch.record.token;
    bool was_watched = false;
    auto trips = load_open_trips(store);
    std::erase_if(trips, [&](const Trip& trip) {
        return trip.settled || trip.submission != token || !job.includes(trip.number);
    });
    store.transact([&] {
        for (Task& task : job.watch.tasks) {
            if (job.includes(task.number) && std::exchange(task.may_migrate, false)) put_task(store, token, task);
            if (!job.includes(task.number) || task.concluded()) continue;
            withdraw(store, task, trips);
            was_watched = true;
            // A retry that is half made is left for the agent to unwind.
            task.no_retry = task.outcome = "withdrawn with `sfit forget`";
            if (task.state == TaskState::watching) task.state = TaskState::forgotten;
            put_task(store, token, task);
            add_event(store, token, {task.number, now(), task.outcome});
        }
    });
    const auto& tasks = job.watch.tasks;
    if (!job.watch.may_migrate() &&
        std::all_of(tasks.begin(), tasks.end(), [](const Task& task) { return task.concluded(); }))
        discard_saved_job(store.paths(), token);
    for (const Trip& trip : trips)
        cancel_on_target(connections, config, trip, job.watch.id_of(*job.watch.find(trip.number)));
    if (!trips.empty()) return;
    fmt::print("job {} {}\n", text,
               was_watched ? "will not be retried; scancel stops it if it is running" : "was not being watched");
}

} // namespace

int forget_command(const Words& jobs) {
    const Config config = load_config();
    const auto store = Store::open_to_write(state_paths(config));
    drain_spool(*store);
    SlurmCluster cluster(store->paths().saved());
    Connections connections(cluster);
    int status = 0;
    for (const std::string& job : jobs) {
        try {
            forget(*store, connections, config, job);
        } catch (const Error& error) {
            warn(error.what());
            status = 1;
        }
    }
    return status;
}

} // namespace sfit
