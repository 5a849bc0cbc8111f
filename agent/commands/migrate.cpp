#include "agent/commands/commands.hpp"
#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/output/console.hpp"
#include "agent/output/table.hpp"
#include "agent/retry/decide.hpp"
#include "agent/retry/observe.hpp"
#include "agent/retry/quotes.hpp"
#include "agent/slurm/slurm_cluster.hpp"
#include "agent/store/job_lookup.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// Why the task cannot move now; empty if it can.
std::string why_immovable(const Round& round, TaskRef ref) {
    const Task& task = *ref.task;
    const QueuedJob* job = round.entry(*ref.watch, task);
    if (!task.no_retry.empty()) return task.no_retry;
    if (task.state == TaskState::failed)
        return !task.may_migrate                     ? "only a job that ran out of something can move once it has ended"
               : job != nullptr && !job->has_ended() ? "it is in the queue again"
                                                     : "";
    if (task.concluded()) return fmt::format("it is {}", name_of(task.state));
    if (!task.target.empty()) return "it is on " + task.target;
    if (task.state != TaskState::watching || job == nullptr || job->has_ended())
        return "the agent is dealing with its last attempt; try again in a moment";
    if (!job->pending()) return "it is running";
    if (contains(job->dependency, "after") || job->reason.starts_with("JobHeld"))
        return "it is held, or waits for another job";
    return {};
}

QuoteRequest quote_request(Round& round, TaskRef ref, const History& history, const std::string& target) {
    QuoteRequest request{.ref = ref, .only = target, .by_hand = true};
    Task& task = *ref.task;
    const SubmissionRecord& record = ref.watch->record;
    const auto run = latest_run(round.store, record.token, ref.watch->id_of(task));
    if (task.state == TaskState::failed && run) {
        RetryProblem problem = retry_problem(round, {ref, nullptr, *run});
        problem.caps.attempts = std::max(problem.caps.attempts, task.attempt + 1);
        request.price = [&round, &history, problem](const Offer& offer) {
            return quote_recovery(round.tools.model, history, problem, offer);
        };
        return request;
    }
    for (const Resource resource : all_resources)
        if (task.limits[resource] <= 0) task.limits.set(resource, record.job.request[resource]);
    request.price = [limits = task.limits, cpus = std::max(task.cpus, record.job.cpus)](const Offer& offer) {
        return quote_unchanged(limits, cpus, offer);
    };
    return request;
}

/// Returns whether it has moved, or could.
bool migrate_task(Round& round, TaskRef ref, const History& history, const MigrateOptions& options) {
    Task& task = *ref.task;
    task.failed_targets.clear();
    const auto quotes = gather_quotes(round, quote_request(round, ref, history, options.target));
    const Quote* best = best_quote(quotes, ref.watch->record.migration);
    const std::string id = ref.watch->id_of(task);
    if (options.dry_run || best == nullptr) {
        fmt::print("job {} {}\n", id, best != nullptr ? "would go to " + best->target : "has nowhere to go");
        std::vector<Words> rows;
        rows.reserve(quotes.size());
        for (const Quote& quote : quotes) rows.push_back({"", quote.target, describe_quote(ref.watch->record, quote)});
        print_table(rows);
        return best != nullptr;
    }
    const QueuedJob* job = round.entry(*ref.watch, task);
    if (job != nullptr && !job->pending()) job = round.failed_entry(ref);
    task.sent_by_hand_to = options.target;
    start_trip(round, ref, *best, job, 0);
    fmt::print("job {} is on its way to {}: {}\n", id, best->target, describe_quote(ref.watch->record, *best));
    return true;
}

} // namespace

int migrate_command(const MigrateOptions& options) {
    const Config config = load_config();
    require_target(config, options.target);
    const StatePaths paths = state_paths(config);
    const auto store = Store::open_to_write(paths);
    drain_spool(*store);
    NamedJob job = find_named_job(*store, options.job);
    if (!job.watch.record.watched)
        throw Error("job {} has no `#SFIT retry`, so its script was not kept", printable(options.job));
    SlurmCluster cluster(paths.saved());
    refresh_site(*store, cluster, Minutes(30));
    const AgentServices tools{cluster, load_model(paths), {}, config, [](const std::string& /*line*/) {}};
    Round round(*store, tools);
    complete_request(job.watch.record, round.site);
    round.watches = {job.watch};
    round.read_queue();
    note_queue(round);

    const History history = load_history(*store);
    Watch& watch = round.watches[0];
    std::map<std::string, Words> immovable;
    int tried = 0;
    int moved = 0;
    for (Task& task : watch.tasks) {
        if (!job.includes(task.number)) continue;
        if (const std::string why = why_immovable(round, {&watch, &task}); !why.empty()) {
            immovable[why].push_back(watch.id_of(task));
            continue;
        }
        ++tried;
        moved += migrate_task(round, {&watch, &task}, history, options) ? 1 : 0;
    }
    for (const auto& [why, ids] : immovable) warn(fmt::format("job {} stays: {}", join(id_expressions(ids), ","), why));
    return tried > 0 && moved == tried ? 0 : 1;
}

} // namespace sfit
