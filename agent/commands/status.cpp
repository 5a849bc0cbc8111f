#include "agent/commands/commands.hpp"
#include "agent/learning/intake.hpp"
#include "agent/output/console.hpp"
#include "agent/output/denials.hpp"
#include "agent/output/table.hpp"
#include "agent/store/trip.hpp"
#include "agent/store/trouble.hpp"
#include "agent/store/unretried.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/system.hpp"
#include "wrapper/notes.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// An array is described by the task that most needs its owner's eye.
const Task& leading_task(const Watch& watch) {
    const auto urgency = [](const Task& task) {
        const int rank = !task.ended() ? 3 : task.is<Failed>() ? 2 : task.is<Completed>() ? 0 : 1;
        return std::tuple(rank, task.step_killed(), task.attempt);
    };
    return *std::ranges::max_element(watch.tasks, {}, urgency);
}

std::map<std::string, int> tally_of(const Watch& watch) {
    std::map<std::string, int> tally;
    for (const Task& task : watch.tasks) ++tally[std::string(task.state_name())];
    return tally;
}

std::int64_t retries_of(const Watch& watch) {
    std::int64_t retries = 0;
    for (const Task& task : watch.tasks) retries += task.attempt - 1 - task.segments - task.earlier_segments;
    return retries;
}

Json watch_json(const Watch& watch) {
    const Task& task = leading_task(watch);
    return {{"job_id", watch.record.job_id},
            {"name", watch.record.job.identity.name},
            {"submitted", watch.record.job.submitted.time_since_epoch().count()},
            {"state", task.state_name()},
            {"attempt", task.attempt},
            {"retries", retries_of(watch)},
            {"segments", task.segments},
            {"current_id", task.slurm_id},
            {"target", task.target.empty() ? Json() : Json(task.target)},
            {"requested", limits_json(watch.record.job.request)},
            {"limits", limits_json(task.limits)},
            {"outcome", task.ended() ? Json(task.ended()->summary) : Json()},
            {"tasks", watch.record.array.empty() ? Json() : Json(tally_of(watch))}};
}

Words watch_row(const Watch& watch) {
    const Task& task = leading_task(watch);
    const auto limit = [&](Resource resource) {
        return task.limits[resource] > 0 ? format_limit(resource, task.limits[resource], watch.record) : "-";
    };
    std::string note = task.ended() && (!task.is<Completed>() || task.step_killed()) ? task.ended()->summary
                       : !task.target.empty()                                        ? "on " + task.target
                       : task.slurm_id != watch.id_of(task)                          ? "as job " + task.slurm_id
                                                                                     : "";
    if (!watch.record.array.empty()) {
        Words parts;
        for (const auto& [state, count] : tally_of(watch)) parts.push_back(fmt::format("{} {}", count, state));
        note = fmt::format("tasks: {}; retries: {}", join(parts, ", "), retries_of(watch));
        const auto killed = std::ranges::count_if(watch.tasks, &Task::step_killed);
        if (killed > 0) note += fmt::format("; {} with a step killed for lack of memory", killed);
    }
    return {watch.record.job_id.empty() ? "?" : watch.record.job_id,
            watch.record.job.identity.name,
            std::string(task.state_name()),
            std::to_string(task.attempt),
            limit(Resource::memory),
            limit(Resource::time),
            note};
}

/// The spool is read first, so that a record on its way into the history is seen in one or the other.
std::vector<Watch> watches_to_show(const StatePaths& paths, Instant since) {
    auto spooled = spooled_watches(paths);
    std::vector<Watch> watches;
    if (const auto store = Store::open_to_read(paths)) watches = load_recent_watches(*store, since);
    for (SubmissionRecord& record : spooled) {
        const bool known =
            std::ranges::any_of(watches, [&](const Watch& watch) { return watch.record.token == record.token; });
        if (record.watched && !known) watches.push_back({record, tasks_of(record)});
    }
    return watches;
}

} // namespace

int status_command(const StatusOptions& options) {
    const Config config = load_config();
    const StatePaths paths = state_paths(config);

    const Instant since = options.all ? Instant{} : now() - recent_span;
    if (const std::string trouble = agents_trouble(paths); !trouble.empty()) warn(trouble);
    const auto watches = watches_to_show(paths, since);
    const auto denied = denied_opt_ins(paths, since);
    const auto agent = Lease::holder(paths.agent_lease());
    const auto store = Store::open_to_read(paths);
    const Spending spending = store ? spending_in_month(*store, now()) : Spending{};
    const std::string month = format_utc(now(), "%Y-%m");
    if (options.json) {
        Json jobs = Json::array();
        for (const Watch& watch : watches) jobs.push_back(watch_json(watch));
        Json not_retried = Json::array();
        for (const SubmissionRecord& record : denied)
            not_retried.push_back({{"job_id", record.printed_id()},
                                   {"name", record.job.identity.name},
                                   {"no_retry", denial_json(record)}});
        print_json({{"agent",
                     {{"running", agent.has_value()},
                      {"host", agent ? Json(agent->host) : Json()},
                      {"pid", agent ? Json(agent->pid) : Json()},
                      {"heartbeat", agent ? Json(agent->renewed.time_since_epoch().count()) : Json()}}},
                    {"jobs", jobs},
                    {"not_retried", not_retried},
                    {"cloud",
                     {{"month", month},
                      {"budget", config.monthly_budget},
                      {"spent", spending.settled},
                      {"reserved", spending.reserved}}},
                    {"stood_aside", all_asides(paths)}});
        return 0;
    }
    if (agent)
        fmt::print("agent: process {} on {}, last heartbeat {} s ago\n", agent->pid, agent->host,
                   std::max(Seconds(0), now() - agent->renewed).count());
    else
        fmt::print("agent: not running; it starts by itself when there is a job to watch\n");
    if (config.monthly_budget > 0 || spending.settled + spending.reserved > 0)
        fmt::print("cloud: {} spent and {} reserved in {}, of {}\n", format_money(spending.settled),
                   format_money(spending.reserved), month, format_money(config.monthly_budget));
    std::vector<Words> rows{{"JOB", "NAME", "STATE", "ATTEMPT", "MEMORY", "TIME", "NOTE"}};
    for (const Watch& watch : watches) rows.push_back(watch_row(watch));
    if (watches.empty() && denied.empty())
        fmt::print("no watched jobs; put `#SFIT retry` in a script to have it watched\n");
    else if (!watches.empty())
        print_table(rows);
    for (const std::string& line : describe_denials(denied)) print_wrapped(line, 4);
    return 0;
}

} // namespace sfit
