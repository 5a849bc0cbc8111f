#include "agent/retry/start_check.hpp"

#include "agent/learning/site_cache.hpp"
#include "agent/retry/job_updates.hpp"
#include "agent/retry/requeue.hpp"
#include "agent/store/watch_table.hpp"
#include "policy/slurm/pending_reason.hpp"
#include "wrapper/notes.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sfit {
namespace {

using QueuedJobs = std::vector<const QueuedJob*>;

/// The pending jobs of the submission that have not run yet.
QueuedJobs first_attempts(const Round& round, const Watch& watch) {
    const SubmissionRecord& record = watch.record;
    QueuedJobs jobs;
    for (auto entry = round.queue.lower_bound(record.job_id);
         entry != round.queue.end() && entry->first.starts_with(record.job_id); ++entry) {
        const QueuedJob& job = entry->second;
        // Under --quiet sbatch printed no id.
        const bool named = record.job_id.empty()
                               ? job.name == record.job.identity.name && job.directory == record.directory
                               : array_id(job.id) == record.job_id;
        if (named && job.pending() && job.restarts == 0 &&
            std::chrono::abs(job.submitted - record.job.submitted) <= clock_skew)
            jobs.push_back(&job);
    }
    return jobs;
}

/// Whether the job has the limit that the wrapper gave it. One that its owner has set since is theirs.
bool has_change(const SubmissionRecord& record, const QueuedJob& job, Resource resource) {
    if (!record.changed(resource)) return false;
    // Slurm rounds memory up for each CPU that it adds.
    const double slack = resource == Resource::time ? 0 : job.cpus;
    return std::abs(limits_of(record, job)[resource] - record.granted[resource]) <= slack ||
           (resource == Resource::memory && std::abs(job.total_memory.count - record.granted.memory.count) <= slack);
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
        std::sort(names.begin(), names.end());
        return names;
    };
    const auto [partitions, qos] = place_asked(site, record.placement);
    JobUpdate update;
    if (!partitions.empty() && sorted(partitions) != sorted(job.partition)) update.partition = partitions;
    if (!qos.empty() && !job.qos.empty() && qos != job.qos) update.qos = qos;
    return update;
}

class StartCheck {
public:
    explicit StartCheck(Round& round) : round_(round) {
        for (const auto& [id, job] : round.queue)
            if (job.state == "RUNNING" || job.state == "COMPLETING") running_.push_back(&job);
    }

    std::set<std::string> run() {
        read_site_if_due();
        std::set<std::string> pending;
        for (Watch& watch : round_.watches) {
            const QueuedJobs jobs = watch.record.changed() ? first_attempts(round_, watch) : QueuedJobs{};
            if (!jobs.empty()) pending.insert(watch.record.token);
            round_.store.transact([&] {
                for (const QueuedJob* job : jobs) judge_change(watch, *job);
            });
            put_back(watch, jobs);
        }
        judge_retries();
        if (site_changed_) publish_site(round_.store);
        return pending;
    }

private:
    TaskRefs pending_retries() {
        TaskRefs refs = round_.tasks_in(TaskState::watching);
        std::erase_if(refs, [&](TaskRef ref) {
            const QueuedJob* job =
                ref.task->attempt > 1 || !ref.task->target.empty() ? round_.entry(*ref.watch, *ref.task) : nullptr;
            return job == nullptr || !job->pending();
        });
        return refs;
    }

    /// A limit or a reservation may be newer than the last reading, so each new reason is worth one more.
    void read_site_if_due() {
        std::set<SubmissionRecord*> due;
        const auto note = [&](SubmissionRecord& record, const QueuedJob& job) {
            const std::string key = fmt::format("{} {}", job.restarts, job.reason.substr(0, job.reason.find(':')));
            if (!may_be_blocked(job.reason) ||
                std::count(record.reasons_judged.begin(), record.reasons_judged.end(), key) > 0)
                return;
            record.reasons_judged.push_back(key);
            due.insert(&record);
        };
        for (Watch& watch : round_.watches)
            for (const QueuedJob* job : watch.record.changed() ? first_attempts(round_, watch) : QueuedJobs{})
                note(watch.record, *job);
        for (const TaskRef ref : pending_retries()) note(ref.watch->record, *round_.entry(*ref.watch, *ref.task));
        if (due.empty()) return;
        site_changed_ = refresh_site(round_.store, round_.cluster, Seconds(0));
        round_.site = stored_site(round_.store);
        round_.store.transact([&] {
            for (const SubmissionRecord* record : due) update_record(round_.store, *record);
        });
    }

    ChangedJob describe(const SubmissionRecord& record, const QueuedJob& job, const Resources& before) const {
        ChangedJob changed{.reason = job.reason,
                           .demand = demand_of(record, job),
                           .before = before,
                           .moved = !move_back(round_.site, record, job).arguments().empty(),
                           .has_start = job.started > round_.cluster.now()};
        for (const QueuedJob* other : running_) {
            if (other->account != job.account || other->qos != job.qos) continue;
            const Resources most = changed.running.value_or(Resources{});
            changed.running = {std::max(most.time, other->time_limit), std::max(most.memory, other->total_memory)};
        }
        return changed;
    }

    void remember(const SubmissionRecord& record, const ChangedJob& job, const Blockage& blockage) {
        constexpr size_t most_observed = 100;
        auto& observed = round_.site.observed;
        for (const Resource resource : all_resources)
            if (blockage.changes[resource] && blockage.lasts > Seconds(0))
                observed.push_back({record.placement, resource, job.before[resource], job.demand.limits[resource],
                                    round_.cluster.now() + blockage.lasts});
        while (observed.size() > most_observed) observed.erase(observed.begin());
        store_site(round_.store, round_.site);
        site_changed_ = true;
    }

    /// Commits the intent to undo the changes that block the job.
    void judge_change(Watch& watch, const QueuedJob& job) {
        SubmissionRecord& record = watch.record;
        Resources before = limits_of(record, job);
        for (const Resource resource : all_resources)
            if (has_change(record, job, resource) && !record.put_back[resource])
                before.set(resource, record.job.request[resource]);
        if (before == limits_of(record, job)) return;
        const ChangedJob changed = describe(record, job, before);
        const Blockage blockage = blockage_of(round_.site, changed, round_.cluster.now());
        if (!blockage) return;
        remember(record, changed, blockage);
        for (const Resource resource : {Resource::memory, Resource::time}) {
            if (!blockage.changes[resource]) continue;
            record.put_back[resource] = true;
            round_.tell(watch, fmt::format("with {} of {} it could not start ({}), so your request of {} is put back",
                                           format_limit(resource, record.granted[resource], record), name_of(resource),
                                           job.reason, format_limit(resource, before[resource], record)));
            for (Task& task : watch.tasks) {
                const QueuedJob* own = task.attempt == 1 ? round_.entry(watch, task) : nullptr;
                if (own == nullptr || !own->pending()) continue;
                task.limits.set(resource, before[resource]);
                round_.save({&watch, &task});
            }
        }
        update_record(round_.store, record);
    }

    /// What is still to be done for the job to be as its owner submitted it.
    JobUpdate undoing(const SubmissionRecord& record, const QueuedJob& job) const {
        PerResource<bool> due;
        for (const Resource resource : all_resources)
            due[resource] = record.put_back[resource] && has_change(record, job, resource);
        if (due.time || due.memory) return update_to(record, record.job.request, due, job);
        // A filter chose the partition or the QOS for the changed limits, and does not choose again.
        const bool undone = record.put_back.time || record.put_back.memory;
        return undone && !record.moved_back && round_.site.has_filter && is_barred(job.reason)
                   ? move_back(round_.site, record, job)
                   : JobUpdate{};
    }

    void put_back(Watch& watch, const QueuedJobs& jobs) {
        SubmissionRecord& record = watch.record;
        if (record.put_back_refused) return replace_unchangeable(watch);
        std::map<Words, std::pair<JobUpdate, Words>> batches;
        for (const QueuedJob* job : jobs) {
            const JobUpdate update = undoing(record, *job);
            // scontrol cannot change --mem-per-gpu.
            if (record.memory_form == MemoryForm::per_gpu && update.memory)
                return note_refusal(watch, "--mem-per-gpu cannot be updated");
            if (!update.arguments().empty())
                batches.try_emplace(update.arguments(), update, Words{}).first->second.second.push_back(job->id);
        }
        for (const auto& [arguments, batch] : batches) {
            const auto& [update, ids] = batch;
            round_.store.require_lease();
            const Reply reply = round_.cluster.update(ids, update);
            if (reply.kind == Reply::unknown) throw NoAnswer("scontrol update failed: {}", reply.text);
            round_.eventful = true;
            if (reply.kind == Reply::refused && all_pending(ids)) return note_refusal(watch, reply.text);
            if (!update.partition && !update.qos) continue;
            record.moved_back = true;
            round_.store.transact([&] {
                update_record(round_.store, record);
                round_.tell(watch, fmt::format("it is moved back to {}", join(arguments, " ")));
            });
        }
    }

    /// An update of several jobs is refused if one of them has just started.
    bool all_pending(const Words& ids) {
        const Queue queue = round_.cluster.queue();
        return std::all_of(ids.begin(), ids.end(), [&](const std::string& id) {
            const auto job = queue.find(id);
            return job != queue.end() && job->second.pending();
        });
    }

    void note_refusal(Watch& watch, const std::string& complaint) {
        watch.record.put_back_refused = true;
        round_.site.refuses_updates_until = round_.cluster.now() + std::chrono::days(30);
        site_changed_ = true;
        round_.store.transact([&] {
            store_site(round_.store, round_.site);
            update_record(round_.store, watch.record);
            round_.tell(watch, fmt::format("Slurm refused to put it back ({}){}", complaint,
                                           watch.record.watched ? "" : "; cancel it, and submit it again"));
        });
    }

    /// A new job would lose the old one's wait for a parent or a start time, so those must be over.
    void replace_unchangeable(Watch& watch) {
        constexpr Seconds time_for_a_reason{10};
        for (Task& task : watch.tasks) {
            const bool untried = task.state == TaskState::watching && task.attempt == 1 && task.no_retry.empty() &&
                                 task.slurm_id == watch.id_of(task);
            const QueuedJob* job = untried ? round_.entry(watch, task) : nullptr;
            if (job != nullptr && job->pending() && may_be_blocked(job->reason) &&
                !contains(job->dependency, "after") && round_.cluster.now() - job->submitted >= time_for_a_reason)
                replace_job(round_, {&watch, &task}, "it cannot be changed in the queue");
        }
    }

    void judge_retries() {
        TaskRefs hopeless;
        round_.store.transact([&] {
            for (const TaskRef ref : pending_retries())
                if (!judge_retry(ref, *round_.entry(*ref.watch, *ref.task))) hopeless.push_back(ref);
        });
        give_up_on(round_, hopeless, [&](TaskRef ref) {
            return fmt::format("Slurm would never start it ({})", round_.entry(*ref.watch, *ref.task)->reason);
        });
    }

    /// Returns false if the retry cannot start, even with less.
    bool judge_retry(TaskRef ref, const QueuedJob& job) {
        Task& task = *ref.task;
        const SubmissionRecord& record = ref.watch->record;
        if (!may_be_blocked(job.reason)) return true;
        const ChangedJob changed = describe(record, job, task.outgrown);
        const Blockage blockage = blockage_of(round_.site, changed, round_.cluster.now());
        if (!blockage.certain) return true;
        if (!blockage) return false;
        remember(record, changed, blockage);
        Resources failed;
        for (const Resource resource : all_resources)
            if (blockage.changes[resource]) failed.set(resource, task.outgrown[resource]);
        const auto lower = step_down(task.limits, failed, ceilings_for(round_.site, changed.demand).bounds);
        if (!lower) return false;
        task.blocked = std::exchange(task.limits, *lower);
        task.state = TaskState::requeueing;
        task.update_answered = false;
        round_.save(ref);
        round_.tell(ref, fmt::format("Slurm would never start it ({}), so it gets {}", job.reason,
                                     describe_limits(record, *lower)));
        if (task.limits.memory != task.blocked.memory &&
            (record.memory_form == MemoryForm::per_gpu || job.cpus > std::max(record.placement.cpus, task.cpus)))
            replace_job(round_, ref, "it cannot be changed in the queue");
        return true;
    }

    Round& round_;
    QueuedJobs running_;
    bool site_changed_ = false;
};

} // namespace

std::set<std::string> check_starts(Round& round) { return StartCheck(round).run(); }

} // namespace sfit
