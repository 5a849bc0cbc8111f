#include "agent/retry/array_limits.hpp"

#include "agent/retry/job_updates.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// The limit that enough of an array's tasks have been retried with, or zero.
double siblings_limit(const Round& round, const Watch& watch, Resource resource) {
    std::vector<double> raised;
    size_t ended = 0;
    const bool may_block = !round.site.limits_known || round.site.partitions.empty() || round.site.has_filter;
    for (const Task& task : watch.tasks) {
        ended += task.attempt > 1 || task.concluded() ? 1U : 0U;
        const double first =
            watch.record.granted[resource] > 0 ? watch.record.granted[resource] : watch.record.job.request[resource];
        // What was granted in another place may be more than this one has.
        const bool same_place = task.partition.empty() && task.trip.empty();
        // Where some limit cannot be read, only a retry that has started shows that Slurm allows as much.
        const QueuedJob* job = task.state == TaskState::watching ? round.entry(watch, task) : nullptr;
        const bool started = task.state == TaskState::completed || (job != nullptr && !job->pending());
        if (task.attempt > 1 && same_place && (started || (task.state != TaskState::failed && !may_block)) &&
            task.limits[resource] > first && first > 0)
            raised.push_back(task.limits[resource]);
    }
    if (raised.size() < 2 || raised.size() * 10 < ended) return 0;
    std::sort(raised.begin(), raised.end());
    return raised[raised.size() / 2];
}

/// The task's job, if it is on its first attempt and still in sfit's care.
const QueuedJob* untried_job(const Round& round, const Watch& watch, const Task& task) {
    const bool untried =
        task.state == TaskState::watching && task.attempt == 1 && task.no_retry.empty() && task.target.empty();
    return untried ? round.entry(watch, task) : nullptr;
}

bool changes(const JobUpdate& update, Resource resource) {
    return resource == Resource::time ? update.time.has_value() : update.memory.has_value();
}

/// Commits the intent, and adds to `raises` what Slurm has yet to answer.
void plan_raises(Round& round, Watch& watch, UpdateBatches& raises) {
    Resources wanted;
    for (const Resource resource : all_resources) wanted.set(resource, siblings_limit(round, watch, resource));
    for (Task& task : watch.tasks) {
        const QueuedJob* job = untried_job(round, watch, task);
        if (job == nullptr || !job->pending()) continue;
        const JobUpdate lacking = shortfall(watch.record, wanted, *job);
        for (const Resource resource : all_resources) {
            if (!changes(lacking, resource) || wanted[resource] <= task.early_raise[resource]) continue;
            task.early_raise.set(resource, wanted[resource]);
            task.update_answered = false;
            round.save({&watch, &task});
        }
        const JobUpdate update = shortfall(watch.record, task.early_raise, *job);
        if (!task.update_answered && !update.arguments().empty()) raises.add({&watch, &task}, update);
    }
}

void tell_of_raises(Round& round, Watch& watch) {
    for (Task& task : watch.tasks) {
        const QueuedJob* job = untried_job(round, watch, task);
        if (job == nullptr) continue;
        const JobUpdate lacking = shortfall(watch.record, task.early_raise, *job);
        const Resources before = task.limits;
        for (const Resource resource : all_resources)
            if (!changes(lacking, resource))
                task.limits.set(resource, std::max(before[resource], task.early_raise[resource]));
        if (task.limits == before) continue;
        round.save({&watch, &task});
        round.tell({&watch, &task}, fmt::format("raised to {} before it started, as its siblings needed",
                                                describe_limits(watch.record, task.limits)));
    }
}

} // namespace

void raise_pending_siblings(Round& round) {
    const auto for_each_array = [&](const std::function<void(Watch&)>& step) {
        round.store.transact([&] {
            for (Watch& watch : round.watches)
                if (!watch.record.array.empty()) step(watch);
        });
    };
    UpdateBatches raises;
    for_each_array([&](Watch& watch) { plan_raises(round, watch, raises); });
    raises.send(round, [&](TaskRef ref, const Reply& /*reply*/) {
        ref.task->update_answered = true;
        round.save(ref);
    });
    if (!raises.empty()) round.read_queue();
    for_each_array([&](Watch& watch) { tell_of_raises(round, watch); });
}

} // namespace sfit
