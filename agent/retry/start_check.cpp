#include "agent/retry/steps.hpp"

#include "agent/learning/publish.hpp"
#include "agent/words/reasons.hpp"
#include "policy/watch/job_updates.hpp"
#include "wrapper/plan/notes.hpp"

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

using QueuedJobs = std::vector<const QueuedJob*>;

class StartCheck {
public:
    StartCheck(WatchedJobs& jobs, Cluster& cluster, Site& site) : jobs_(jobs), cluster_(cluster), site_(site) {
        for (const auto& [id, job] : jobs_.queue)
            if (job.state == JobState::running || job.state == JobState::completing) running_.push_back(&job);
    }

    std::set<std::string> run() {
        read_site_if_due();
        std::set<std::string> pending;
        for (Watch& watch : jobs_.watches) {
            const QueuedJobs queued = watch.record.changed() ? first_attempts(jobs_.queue, watch.record) : QueuedJobs{};
            if (queued.empty()) continue;
            pending.insert(watch.record.token);
            jobs_.store.transact([&] {
                for (const QueuedJob* job : queued) judge_change(watch, *job);
            });
            put_back(watch, queued);
        }
        judge_retries();
        if (site_changed_) publish_site(jobs_.store);
        return pending;
    }

private:
    TaskRefs pending_retries() {
        TaskRefs refs = jobs_.tasks_in<Watching>();
        std::erase_if(refs, [&](TaskRef ref) {
            return (ref.task->attempt == 1 && ref.task->target.empty()) || !jobs_.is_pending(ref);
        });
        return refs;
    }

    /// A limit or a reservation may be newer than the last reading, so each new reason is worth one more.
    void read_site_if_due() {
        std::set<Watch*> due;
        const auto note = [&](Watch& watch, const QueuedJob& job) {
            const std::string key = fmt::format("{} {}", job.restarts, job.reason.substr(0, job.reason.find(':')));
            if (!may_be_blocked(job.reason) || holds(watch.notes.reasons_judged, key)) return;
            watch.notes.reasons_judged.push_back(key);
            due.insert(&watch);
        };
        for (Watch& watch : jobs_.watches)
            for (const QueuedJob* job :
                 watch.record.changed() ? first_attempts(jobs_.queue, watch.record) : QueuedJobs{})
                note(watch, *job);
        for (const TaskRef ref : pending_retries()) note(*ref.watch, *jobs_.entry(ref));
        if (due.empty()) return;
        site_changed_ = refresh_site(jobs_.store, cluster_, Seconds(0));
        site_ = stored_site(jobs_.store);
        jobs_.store.transact([&] {
            for (const Watch* watch : due) put_notes(jobs_.store, *watch);
        });
    }

    void remember(const SubmissionRecord& record, const ChangedJob& job, const Blockage& blockage) {
        note_blockage(site_, record.placement, job, blockage, jobs_.now());
        store_site(jobs_.store, site_);
        site_changed_ = true;
    }

    /// Commits the intent to undo the changes that block the job.
    void judge_change(Watch& watch, const QueuedJob& job) {
        const SubmissionRecord& record = watch.record;
        const Resources before = limits_as_requested(watch, job);
        if (before == limits_of(record, job)) return;
        const ChangedJob changed = changed_job(site_, record, job, before, running_, jobs_.now());
        const Blockage blockage = blockage_of(site_, changed, jobs_.now());
        if (!blockage) return;
        remember(record, changed, blockage);
        for (const Resource resource : {Resource::memory, Resource::time}) {
            if (!blockage.changes[resource]) continue;
            watch.notes.put_back[resource] = true;
            jobs_.tell(watch,
                       fmt::format("with {} of {} it could not start ({}), so your request of {} is put back",
                                   format_limit(resource, limits_of(record, job)[resource], record), name_of(resource),
                                   job.reason, format_limit(resource, before[resource], record)));
            for (Task& task : watch.tasks) {
                if (task.attempt > 1 || !jobs_.is_pending({&watch, &task})) continue;
                task.limits.set(resource, before[resource]);
                jobs_.save({&watch, &task});
            }
        }
        put_notes(jobs_.store, watch);
    }

    void put_back(Watch& watch, const QueuedJobs& queued) {
        const SubmissionRecord& record = watch.record;
        if (watch.notes.put_back_refused) return;
        std::map<Words, std::pair<JobUpdate, Words>> batches;
        for (const QueuedJob* job : queued) {
            const JobUpdate update = update_to_put_back(site_, watch, *job);
            // scontrol cannot change --mem-per-gpu.
            if (record.memory_form == MemoryForm::per_gpu && update.memory)
                return note_refusal(watch, "--mem-per-gpu cannot be updated");
            if (!update.empty())
                batches.try_emplace(update.arguments(), update, Words{}).first->second.second.push_back(job->id);
        }
        for (const auto& batch : batches) {
            const auto& [update, ids] = batch.second;
            const Reply reply = cluster_.update(ids, update);
            jobs_.eventful = true;
            if (reply.kind == Reply::refused && all_pending(ids)) return note_refusal(watch, reply.text);
            if (!update.partition && !update.qos) continue;
            watch.notes.moved_back = true;
            jobs_.store.transact([&] {
                put_notes(jobs_.store, watch);
                jobs_.tell(watch, fmt::format("it is moved back to {}", join(batch.first, " ")));
            });
        }
    }

    /// An update of several jobs is refused if one of them has just started.
    bool all_pending(const Words& ids) {
        const Queue queue = cluster_.queue();
        return std::ranges::all_of(ids, [&](const auto& id) { return queue.contains(id) && queue.at(id).pending(); });
    }

    void note_refusal(Watch& watch, const std::string& complaint) {
        watch.notes.put_back_refused = true;
        site_.refuses_updates_until = jobs_.now() + std::chrono::days(30);
        site_changed_ = true;
        jobs_.store.transact([&] {
            store_site(jobs_.store, site_);
            put_notes(jobs_.store, watch);
            jobs_.tell(watch,
                       fmt::format("Slurm refused to put it back ({}); cancel it, and submit it again", complaint));
        });
    }

    void judge_retries() {
        TaskRefs hopeless;
        jobs_.store.transact([&] {
            for (const TaskRef ref : pending_retries())
                if (!judge_retry(ref, *jobs_.entry(ref))) hopeless.push_back(ref);
        });
        if (hopeless.empty()) return;
        std::map<const Task*, std::string> reasons;
        for (const TaskRef ref : hopeless) reasons[ref.task] = jobs_.entry(ref)->reason;
        const TaskRefs kept = cancel_pending(jobs_, cluster_, hopeless);
        jobs_.store.in_batches(hopeless, [&](TaskRef ref) {
            const QueuedJob* job = jobs_.entry(ref);
            const bool is_cancelled = job == nullptr || job->state == JobState::cancelled;
            if (job != nullptr && is_cancelled) ref.task->handled_submit = job->submitted;
            if (is_cancelled || std::ranges::count(kept, ref.task, &TaskRef::task) > 0)
                jobs_.give_up(ref, {StopReason::cannot_start, reasons[ref.task]});
        });
    }

    /// Returns false if the retry cannot start, even with less.
    bool judge_retry(TaskRef ref, const QueuedJob& job) {
        Task& task = *ref.task;
        const SubmissionRecord& record = ref.watch->record;
        if (!may_be_blocked(job.reason) || was_raised_by_owner(site_, record, task, job)) return true;
        const ChangedJob changed = changed_job(site_, record, job, task.outgrown, running_, jobs_.now());
        const Blockage blockage = blockage_of(site_, changed, jobs_.now());
        if (!blockage.certain) return true;
        if (!blockage) return false;
        remember(record, changed, blockage);
        Resources failed;
        for (const Resource resource : all_resources)
            if (blockage.changes[resource]) failed.set(resource, task.outgrown[resource]);
        const auto lower = step_down(task.limits, failed, ceilings_for(site_, changed.demand).bounds);
        if (!lower) return false;
        const Resources blocked = std::exchange(task.limits, *lower);
        jobs_.transition(
            ref, Requeueing{blocked},
            fmt::format("Slurm would never start it ({}), so it gets {}", job.reason, describe_limits(record, *lower)));
        if (task.limits.memory != blocked.memory &&
            (record.memory_form == MemoryForm::per_gpu ||
             job.has_more_cpus_than(std::max(record.placement.cpus, task.cpus))))
            replace_job(jobs_, ref, "it cannot be changed in the queue");
        return true;
    }

    WatchedJobs& jobs_;
    Cluster& cluster_;
    Site& site_;
    QueuedJobs running_;
    bool site_changed_ = false;
};

} // namespace

std::set<std::string> check_starts(WatchedJobs& jobs, Cluster& cluster, Site& site) {
    return StartCheck(jobs, cluster, site).run();
}

} // namespace sfit
