#include "policy/watch/job_updates.hpp"
#include "policy/sizing/request_bounds.hpp"
#include "policy/slurm/task_set.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

/// The most that a job of the user's has started with in the same place.
double largest_started(const Watch& watch, const Queue& queue, const History& history, Resource resource) {
    double largest = watch.record.job.request[resource];
    for (const PastJob& past : history.jobs())
        if (past.job.partition == watch.record.job.partition && past.partition.empty())
            largest = std::max(largest, past.observed[resource].granted);
    for (const Task& task : watch.tasks) {
        const QueuedJob* job = task.is<Watching>() && task.partition.empty() ? job_of(queue, watch, task) : nullptr;
        if (job != nullptr && job->state == JobState::running) largest = std::max(largest, task.limits[resource]);
    }
    return largest;
}

const Resources& granted_to(const SubmissionRecord& record, const QueuedJob& job) {
    return record.granted_to(task_index(job.id).value_or(-1));
}

/// Whether the job has the limit that the wrapper gave it. One that its owner has set since is theirs.
bool has_change(const SubmissionRecord& record, const QueuedJob& job, Resource resource) {
    const double limit = limits_of(record, job)[resource];
    // A task that Slurm would not bring down has the limit of its array.
    return record.changed(resource) && limit != record.job.request[resource] &&
           (limit == granted_to(record, job)[resource] || limit == record.granted[resource]);
}

/// The partitions and the QOS that the job would have had from no filter; each is empty if it is not known.
std::pair<std::string, std::string> place_asked(const Site& site, const Placement& placement) {
    const auto partitions = partitions_of(site, placement);
    const Partition first = partitions.empty() ? Partition{} : *partitions[0];
    const bool qos_known = !placement.qos.empty() || association_of(site, placement, first) != nullptr;
    return {placement.partitions.empty() ? first.name : placement.partitions,
            qos_known ? qos_of(site, placement, first) : ""};
}

/// What would take the job back to where it asked to be.
JobUpdate move_back(const Site& site, const SubmissionRecord& record, const QueuedJob& job) {
    const auto sorted = [](std::string_view list) {
        auto names = split(list, ',');
        std::ranges::sort(names);
        return names;
    };
    const auto [partitions, qos] = place_asked(site, record.placement);
    JobUpdate update;
    if (!partitions.empty() && sorted(partitions) != sorted(job.partition)) update.partition = partitions;
    if (!qos.empty() && !job.qos.empty() && qos != job.qos) update.qos = qos;
    return update;
}

} // namespace

Words JobUpdate::arguments() const {
    Words words;
    if (partition) words.push_back("Partition=" + *partition);
    if (qos) words.push_back("QOS=" + *qos);
    if (cpus)
        words.insert(words.end(),
                     {fmt::format("NumCPUs={0}-{0}", cpus->cpus), fmt::format("CPUsPerTask={}", cpus->cpus_per_task),
                      fmt::format("MinCPUsNode={}", cpus->cpus_per_task)});
    if (memory)
        words.push_back(fmt::format("MinMemory{}={:.0f}", memory->form == MemoryForm::per_cpu ? "CPU" : "Node",
                                    memory->size.count));
    if (time) words.push_back("TimeLimit=" + format_duration(*time));
    if (clears_time_min) words.emplace_back("TimeMin=0");
    if (excluded) words.push_back("ExcNodeList=" + *excluded);
    if (comment) words.push_back("Comment=" + *comment);
    if (dependency) words.push_back("Dependency=" + *dependency);
    words.insert(words.end(), settings.begin(), settings.end());
    // An attempt that starts in the second in which the last one ended has its credential revoked.
    if (start_soon) words.emplace_back("StartTime=now+2");
    return words;
}

Resources limits_of(const SubmissionRecord& record, const QueuedJob& job) {
    // Past MaxMemPerCPU, Slurm spreads the total over more CPUs, and rounds up for each.
    const Mebibytes granted = granted_to(record, job).memory;
    const double excess = job.total_memory.count - granted.count;
    if (job.restarts == 0 && record.changed(Resource::memory) && std::abs(excess) <= std::max(job.cpus, job.node_cpus))
        return {job.time_limit, granted};
    const bool per_cpu = record.memory_form == MemoryForm::per_cpu;
    const auto total_is_for = [&](int units) { return job.total_memory == job.memory * units; };
    // squeue does not name the form, which a filter may have changed; the total tells. A requeued job keeps the
    // total of its last attempt, though, so one that fits neither form has been updated since.
    const bool updated = job.pending() && job.restarts > 0 && !total_is_for(per_cpu ? job.nodes : job.cpus);
    const bool same_form = !job.total_memory || (record.memory_form != MemoryForm::per_gpu &&
                                                 (updated || total_is_for(per_cpu ? job.cpus : job.nodes)));
    // Slurm may count more CPUs or nodes than the wrapper could, so in the same form it is the size that compares.
    return {job.time_limit, same_form ? job.memory * record.placement.units(record.memory_form) : job.total_memory};
}

Demand demand_of(const SubmissionRecord& record, const QueuedJob& job) {
    Demand demand = record.demand(limits_of(record, job));
    demand.placement.partitions = job.partition;
    if (!job.qos.empty()) demand.placement.qos = job.qos;
    if (!job.account.empty()) demand.placement.account = job.account;
    return demand;
}

JobUpdate update_to(const SubmissionRecord& record, const Resources& limits, PerResource<bool> chosen,
                    const QueuedJob& job) {
    JobUpdate update;
    if (chosen.time) update.time = limits.time;
    // Slurm could otherwise shorten the new limit as it did the old.
    update.clears_time_min = chosen.time && record.time_min > Seconds(0);
    if (chosen.memory) update.memory = record.memory_option(limits);
    if (chosen.memory && limits.memory < job.total_memory && job.has_more_cpus_than(record.placement.cpus) &&
        !record.placement.exclusive)
        update.cpus = record.placement;
    return update;
}

JobUpdate shortfall(const SubmissionRecord& record, const Resources& limits, const QueuedJob& job) {
    const Resources own = limits_of(record, job);
    PerResource<bool> lacking;
    for (const Resource resource : all_resources)
        lacking[resource] = !record.fixed[resource] && own[resource] > 0 && own[resource] < limits[resource] - 1e-3;
    lacking.memory = lacking.memory && record.memory_form != MemoryForm::per_gpu;
    return update_to(record, limits, lacking, job);
}

std::string comment_for(const SubmissionRecord& record, const Task& task, const std::string& comment) {
    if (!record.marks_changes || (task.attempt == 1 && task.early_raise == Resources{})) return comment;
    ChangeMark mark{.retry_of = task.attempt > 1 ? record.job_id : ""};
    for (const Resource resource : all_resources)
        if (task.limits[resource] != record.job.request[resource])
            mark.request.set(resource, record.job.request[resource]);
    const ChangeMark present = change_mark_in(comment);
    return present.request == mark.request && present.retry_of == mark.retry_of ? comment
                                                                                : with_change_mark(comment, mark);
}

std::optional<std::string> setting_for(std::string_view option, const std::string& value) {
    constexpr auto settings =
        std::to_array<std::pair<std::string_view, std::string_view>>({{"partition", "Partition"},
                                                                      {"qos", "QOS"},
                                                                      {"account", "Account"},
                                                                      {"constraint", "Features"},
                                                                      {"gres", "Gres"},
                                                                      {"exclude", "ExcNodeList"},
                                                                      {"nodelist", "ReqNodeList"},
                                                                      {"reservation", "ReservationName"},
                                                                      {"licenses", "Licenses"},
                                                                      {"dependency", "Dependency"},
                                                                      {"begin", "StartTime"}});
    const auto* found = std::ranges::find(settings, option, [](const auto& entry) { return entry.first; });
    return found != settings.end() ? std::optional(fmt::format("{}={}", found->second, value)) : std::nullopt;
}

JobUpdate update_for_retry(const SubmissionRecord& record, const Task& task, const QueuedJob& job) {
    const auto& phase = std::get<Requeueing>(task.phase);
    const Resources own = limits_of(record, job);
    PerResource<bool> too_high;
    for (const Resource resource : all_resources)
        too_high[resource] =
            phase.blocked[resource] > task.limits[resource] && own[resource] >= phase.blocked[resource];
    JobUpdate update = shortfall(record, task.limits, job);
    if (too_high.time || too_high.memory)
        update = update_to(record, task.limits, {too_high.time || update.time, too_high.memory || update.memory}, job);
    // The queue does not show them all, so it is Slurm's answer that counts.
    if (!phase.update_answered || !phase.refusal.empty()) update.settings = phase.settings;
    if (too_high.time || too_high.memory) return update;
    // The new size may by chance equal the old total, and then look like an unchanged job in another form.
    if (phase.update_answered && phase.refusal.empty() && update.memory && update.memory->size == job.memory)
        update.memory.reset();
    if (task.partition.empty() || task.partition == job.partition) return update;
    update.partition = task.partition;
    // The new partition may allow less time than the job has.
    if (job.time_limit > task.limits.time && task.limits.time > Seconds(0)) update.time = task.limits.time;
    return update;
}

LateRaise limits_while_waiting(const Watch& watch, const Queue& queue, const Site& site, const Knowledge& known,
                               Instant now) {
    const SubmissionRecord& record = watch.record;
    Job job = record.job;
    job.submitted = now;
    SizingRules rules{.mode = record.cut ? Mode::fit : Mode::protect,
                      .kill_budget = known.kill_budget,
                      .max_boost = record.caps.boost,
                      .bounds = bounds_at_submission(site, known.history, job, record.demand(job.request), {}),
                      .raise_budget = known.raise_budget,
                      .in_flight = known.in_flight,
                      .longest = longest_limit(site)};
    record.caps.apply_to(rules.bounds, job.request, record.placement.nodes);
    std::vector<Resources> limits = record.task_limits;
    limits.resize(std::max<size_t>(job.identity.groups.size(), 1), record.granted);
    for (const Resource resource : all_resources) {
        Bounds& bounds = rules.bounds[resource];
        bounds.fixed = record.fixed[resource];
        if (record.never_raised[resource] || watch.notes.put_back[resource]) bounds.tighten(job.request[resource]);
        // Where some limit cannot be read, only a job that has started shows that Slurm allows as much.
        if (may_block_changes(site)) bounds.tighten(largest_started(watch, queue, known.history, resource));
        for (Resources& own : limits)
            if (own[resource] <= 0) own.set(resource, job.request[resource]);
    }
    job = record.job;
    job.array_size = 0;
    for (LikeTasks& group : job.identity.groups) group.tasks.clear();
    for (const Task& task : watch.tasks) {
        if (task.attempt > 1 || task.ended() != nullptr) continue;
        ++job.array_size;
        if (!job.identity.groups.empty())
            job.identity.groups[record.job.identity.group_of(task.number)].tasks.push_back(task.number);
    }
    LateRaise raised = size_again(known.model, known.history, job, rules, limits, now);
    for (size_t group = 0; group < limits.size(); ++group)
        for (const Resource resource : all_resources)
            if (raised.limits[group][resource] <= limits[group][resource]) raised.limits[group].set(resource, 0);
    return raised;
}

Resources limits_as_requested(const Watch& watch, const QueuedJob& job) {
    const SubmissionRecord& record = watch.record;
    Resources limits = limits_of(record, job);
    for (const Resource resource : all_resources)
        if (has_change(record, job, resource) && !watch.notes.put_back[resource])
            limits.set(resource, record.job.request[resource]);
    return limits;
}

ChangedJob changed_job(const Site& site, const SubmissionRecord& record, const QueuedJob& job, const Resources& before,
                       const std::vector<const QueuedJob*>& running, Instant now) {
    ChangedJob changed{job.reason, demand_of(record, job), before, !move_back(site, record, job).empty(),
                       job.started > now};
    changed.node_choice = record.node_choice;
    changed.added_cpus = job.has_more_cpus_than(record.placement.cpus);
    for (const QueuedJob* other : running) {
        if (other->account != job.account || other->qos != job.qos) continue;
        const Resources most = changed.running.value_or(Resources{});
        changed.running = {std::max(most.time, other->time_limit), std::max(most.memory, other->total_memory)};
    }
    return changed;
}

void note_blockage(Site& site, const Placement& placement, const ChangedJob& job, const Blockage& blockage,
                   Instant now) {
    constexpr size_t most_observed = 100;
    for (const Resource resource : all_resources)
        if (blockage.changes[resource] && blockage.lasts > Seconds(0))
            site.observed.push_back(
                {placement, resource, job.before[resource], job.demand.limits[resource], now + blockage.lasts});
    while (site.observed.size() > most_observed) site.observed.erase(site.observed.begin());
}

void keep_owners_place(const Site& site, const SubmissionRecord& record, Task& task) {
    // A filter may have done it, and is to choose again for a new job.
    if (site.has_filter || !task.target.empty()) return;
    const auto [partitions, qos] = place_asked(site, record.placement);
    const std::string& expected = task.partition.empty() ? partitions : task.partition;
    const auto is_expected = [&](std::string_view name) { return holds(split(expected, ','), name); };
    if (const std::string own = task.shape.value("partition");
        !expected.empty() && !own.empty() && !std::ranges::all_of(split(own, ','), is_expected))
        task.partition = own;
    if (const std::string own = task.shape.value("qos");
        !qos.empty() && !own.empty() && (lower_case(qos) != own || !task.qos.empty()))
        task.qos = own;
    const std::string& account = record.placement.account.empty() ? site.default_account : record.placement.account;
    if (const std::string own = task.shape.value("account");
        !account.empty() && !own.empty() && (lower_case(account) != own || !task.account.empty()))
        task.account = own;
}

JobUpdate update_to_put_back(const Site& site, const Watch& watch, const QueuedJob& job) {
    const SubmissionRecord& record = watch.record;
    PerResource<bool> due;
    for (const Resource resource : all_resources)
        due[resource] = watch.notes.put_back[resource] && has_change(record, job, resource);
    if (due.time || due.memory) return update_to(record, record.job.request, due, job);
    // A filter chose the partition or the QOS for the changed limits, and does not choose again.
    const bool undone = watch.notes.put_back.time || watch.notes.put_back.memory;
    return undone && !watch.notes.moved_back && site.has_filter && is_barred(job.reason) ? move_back(site, record, job)
                                                                                         : JobUpdate{};
}

} // namespace sfit
