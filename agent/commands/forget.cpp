#include "agent/commands/commands.hpp"
#include "agent/console.hpp"
#include "agent/intake.hpp"
#include "agent/named_job.hpp"
#include "agent/watch_table.hpp"
#include "common/error.hpp"
#include "common/spool.hpp"
#include "common/system.hpp"

#include <algorithm>

namespace sfit {
namespace {

void forget(Store& store, const std::string& text) {
    NamedJob job = find_named_job(store, text);
    const std::string& token = job.watch.record.token;
    bool was_watched = false;
    store.transact([&] {
        for (Task& task : job.watch.tasks) {
            if (!job.includes(task.number) || task.concluded()) continue;
            was_watched = true;
            // A retry that is half made is left for the agent to unwind.
            task.no_retry = task.outcome = "withdrawn with `sfit forget`";
            if (task.state == TaskState::watching) task.state = TaskState::forgotten;
            put_task(store, token, task);
            add_event(store, token, {task.number, now(), task.outcome});
        }
    });
    const auto& tasks = job.watch.tasks;
    if (std::all_of(tasks.begin(), tasks.end(), [](const Task& task) { return task.concluded(); }))
        discard_saved_job(store.paths(), token);
    fmt::print("job {} {}\n", text,
               was_watched ? "will not be retried; scancel stops it if it is running" : "was not being watched");
}

} // namespace

int forget_command(const Words& jobs) {
    const auto store = Store::open_to_write(state_paths(load_config()));
    drain_spool(*store);
    int status = 0;
    for (const std::string& job : jobs) {
        try {
            forget(*store, job);
        } catch (const Error& error) {
            warn(error.what());
            status = 1;
        }
    }
    return status;
}

} // namespace sfit
