#include "agent/retry/notify.hpp"

#include "agent/output/json.hpp"
#include "common/os/error.hpp"
#include "common/os/process.hpp"

namespace sfit {
namespace {

Command notice_of(const Words& words, const std::string& cluster_name, const Watch& watch, const Task& task) {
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
    return command;
}

void notify(const Command& command) {
    if (const CommandResult result = run(command); !result.succeeded()) throw Error("{}", result.complaint());
}

} // namespace

void Notifier::send_notices(WatchedJobs& jobs, const Words& command, const std::string& cluster_name,
                            Milliseconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    const auto key_of = [](TaskRef ref) { return std::pair(ref.watch->record.token, ref.task->number); };
    const auto strike_off = [&](TaskRef ref) {
        ref.task->ended()->notice_due = false;
        jobs.save(ref);
    };
    TaskRefs due = jobs.tasks_in<Completed, Failed, Cancelled, Forgotten>();
    std::erase_if(due, [](TaskRef ref) { return ref.task->is_done(); });
    if (command.empty()) return jobs.store.in_batches(due, strike_off);
    std::stable_partition(due.begin(), due.end(), [&](TaskRef ref) { return key_of(ref) == task_; });
    for (const TaskRef ref : due) {
        if (std::exchange(task_, key_of(ref)) != key_of(ref) || !sending_.valid())
            sending_ = std::async(std::launch::async, notify, notice_of(command, cluster_name, *ref.watch, *ref.task));
        const auto left = std::chrono::ceil<Milliseconds>(deadline - std::chrono::steady_clock::now());
        if (!done_within(sending_, std::max(left, Milliseconds(0)))) {
            jobs.eventful = true;
            return;
        }
        try {
            sending_.get();
        } catch (const Error& error) {
            jobs.log(fmt::format("job {}: the notify command failed: {}", ref.watch->id_of(*ref.task), error.what()));
        }
        strike_off(ref);
    }
}

} // namespace sfit
