#include "agent/retry/notify.hpp"

#include "agent/output/json.hpp"
#include "common/os/process.hpp"

namespace sfit {
namespace {

void notify(const Round& round, const Watch& watch, const Task& task) {
    const std::string event = task.state == TaskState::completed ? "rescue" : "surrender";
    const Json notice{{"event", event},
                      {"cluster", round.site.cluster},
                      {"job_id", watch.id_of(task)},
                      {"current_id", task.slurm_id},
                      {"target", task.target.empty() ? Json() : Json(task.target)},
                      {"name", watch.record.job.identity.name},
                      {"directory", watch.record.directory},
                      {"attempts", task.attempt},
                      {"requested", limits_json(watch.record.job.request)},
                      {"limits", limits_json(task.limits)},
                      {"outcome", task.outcome}};
    Command command{.arguments = round.tools.config.notify, .input = json_text(notice), .timeout = Seconds(20)};
    command.arguments.insert(command.arguments.end(), {event, watch.id_of(task)});
    if (const CommandResult result = run(command); !result.succeeded()) throw Error("{}", result.complaint());
}

} // namespace

void send_notices(Round& round) {
    // A slow command must not keep the next failure waiting until the controller forgets it.
    const Instant deadline = round.cluster.now() + Seconds(15);
    for (Watch& watch : round.watches) {
        for (Task& task : watch.tasks) {
            if (!task.notice_due || round.cluster.now() > deadline) continue;
            try {
                if (!round.tools.config.notify.empty()) notify(round, watch, task);
            } catch (const Error& error) {
                round.tools.log(fmt::format("job {}: the notify command failed: {}", watch.id_of(task), error.what()));
            }
            task.notice_due = false;
            round.save({&watch, &task});
        }
    }
}

} // namespace sfit
