#include "agent/retry/steps.hpp"

#include "agent/output/json.hpp"
#include "common/os/error.hpp"
#include "common/os/process.hpp"

namespace sfit {
namespace {

void notify(const Words& words, const std::string& cluster_name, const Watch& watch, const Task& task) {
    const std::string event = task.is<Completed>() ? "rescue" : "surrender";
    const Json notice{{"event", event},
                      {"cluster", cluster_name},
                      {"job_id", watch.id_of(task)},
                      {"current_id", task.slurm_id},
                      {"target", task.target.empty() ? Json() : Json(task.target)},
                      {"name", watch.record.job.identity.name},
                      {"directory", watch.record.directory},
                      {"attempts", task.attempt},
                      {"requested", limits_json(watch.record.job.request)},
                      {"limits", limits_json(task.limits)},
                      {"outcome", task.ended()->summary}};
    Command command{.arguments = words, .input = json_text(notice), .timeout = Seconds(20)};
    command.arguments.insert(command.arguments.end(), {event, watch.id_of(task)});
    if (const CommandResult result = run(command); !result.succeeded()) throw Error("{}", result.complaint());
}

} // namespace

void send_notices(WatchedJobs& jobs, const Words& command, const std::string& cluster_name) {
    // A slow command must not keep the next failure waiting until the controller forgets it.
    const Instant deadline = jobs.now() + Seconds(15);
    for (const auto [watch, task] : jobs.tasks_in<Completed, Failed, Cancelled, Forgotten>()) {
        if (task->is_done() || jobs.now() > deadline) continue;
        try {
            if (!command.empty()) notify(command, cluster_name, *watch, *task);
        } catch (const Error& error) {
            jobs.log(fmt::format("job {}: the notify command failed: {}", watch->id_of(*task), error.what()));
        }
        task->ended()->notice_due = false;
        jobs.save({watch, task});
    }
}

} // namespace sfit
