#include "agent/retry/by_hand.hpp"

#include "agent/output/reasons.hpp"
#include "agent/slurm/guarded_cluster.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/watch/owner_actions.hpp"

namespace sfit {
namespace {

class HandRetry {
public:
    HandRetry(RetryDecider& decider, Cluster& cluster, const std::vector<Signature>& signatures)
        : decider_(decider), jobs_(decider.jobs), cluster_(cluster), signatures_(signatures) {}

    ByHand decide(const TaskRefs& refs, const Resources& limits) {
        std::vector<StoppedTask> stopped;
        for (const TaskRef ref : refs)
            if (has_stopped(ref)) stopped.push_back({ref, jobs_.entry(ref)});
        if (stopped.empty()) return std::move(result_);
        consult_accounting(cluster_, decider_.site, stopped);
        LogFinder finder(jobs_, cluster_, decider_.site, true);
        for (const StoppedTask& task : stopped) take_up(finder, task);
        leave_out_objections();
        for (const EndedAttempt& attempt : attempts_)
            result_.decided.emplace_back(attempt.ref, attempt.diagnosis.summary);
        decider_.decide_by_hand(attempts_, limits);
        start_unstarted(limits);
        return std::move(result_);
    }

private:
    void leave(TaskRef ref, std::string why) { result_.left.emplace_back(ref, std::move(why)); }

    bool has_stopped(TaskRef ref) {
        const Task& task = *ref.task;
        const QueuedJob* job = jobs_.entry(ref);
        const bool is_live = job != nullptr && !job->has_ended();
        if (!task.ended() && (!task.is<Watching>() || (is_live && task.attempt > 1)))
            result_.under_way.push_back(ref);
        else if (is_live && job->state == JobState::completing)
            result_.unrecorded = true;
        else if (is_live)
            leave(ref, job->pending() ? "it is still pending" : "it is still running");
        else if (task.is<Completed>() && (job == nullptr || job->state == JobState::completed))
            leave(ref, "it has completed");
        else if (task.is<Forgotten>() && !task.target.empty())
            leave(ref, "it may still be on " + task.target);
        else if (task.no_retry.kind ==
                 StopReason::requeued_by_owner) // that job is not followed, and may have completed
            leave(ref, describe(task.no_retry));
        else
            return true;
        return false;
    }

    /// A task that never ran has no attempt to go by, so it keeps its limits.
    void take_up(LogFinder& finder, const StoppedTask& stopped) {
        const auto& [ref, queued, attempt, follows_unseen] = stopped;
        Task& task = *ref.task;
        const bool never_ran = queued != nullptr ? queued->never_ran()
                               : attempt ? attempt->state == JobState::cancelled && attempt->elapsed == Seconds(0) &&
                                               attempt->steps.empty()
                                         : task.is<Cancelled>();
        if (!never_ran && !attempt && queued == nullptr && task.ended())
            return leave(ref, "Slurm does not say how it ended");
        if (never_ran && task.attempt == 1 && waits_for_parent(*ref.watch))
            return leave(ref, "it never started, and would now run without waiting for " +
                                  printable(ref.watch->record.dependency));
        before_[&task] = task;
        task.reopen();
        task.asked_for = task.attempt + 1;
        if (never_ran) {
            task.handled_submit = queued != nullptr ? queued->submitted
                                  : attempt         ? attempt->submitted
                                                    : task.first_submit;
            if (task.first_failure == Instant{})
                task.first_failure = queued != nullptr ? queued->ended : attempt ? attempt->ended : task.first_submit;
            return unstarted_.push_back(ref);
        }
        if (attempt) task.handled_submit = attempt->submitted - Seconds(1);
        auto ended = diagnose_task(jobs_, decider_.site, signatures_, finder, stopped);
        if (!ended || ended->diagnosis.ending == Ending::completed) {
            task = before_[&task];
            result_.unrecorded = result_.unrecorded || !ended;
            if (ended) leave(ref, "it " + ended->diagnosis.summary);
            return;
        }
        if (task.first_failure == Instant{}) task.first_failure = by_wrappers_clock(ref.watch->record, task, *attempt);
        // A cancelled job that was requeued would pass for one that its owner has cancelled again.
        if (ended->diagnosis.ending == Ending::cancelled) ended->queued = nullptr;
        attempts_.push_back(std::move(*ended));
    }

    /// An array that has begun has no more to wait for, unless each task has a parent of its own.
    static bool waits_for_parent(const Watch& watch) {
        const std::string& dependency = watch.record.dependency;
        return contains(dependency, "aftercorr") ||
               (!parse_dependency(dependency).terms.empty() &&
                std::ranges::none_of(watch.tasks, &Task::is<Completed, Failed>) &&
                std::ranges::all_of(watch.tasks, [](const Task& task) { return task.nodes.empty(); }));
    }

    void leave_out_objections() {
        TaskRefs refs = unstarted_;
        for (const EndedAttempt& attempt : attempts_) refs.push_back(attempt.ref);
        std::set<const Task*> objected;
        for (const auto& [ref, reason] : owners_objections(jobs_, refs)) {
            *ref.task = before_[ref.task];
            objected.insert(ref.task);
            leave(ref, describe(reason));
        }
        std::erase_if(attempts_, [&](const EndedAttempt& attempt) { return objected.contains(attempt.ref.task); });
        std::erase_if(unstarted_, [&](TaskRef ref) { return objected.contains(ref.task); });
    }

    /// They get as much as their failed siblings do.
    void start_unstarted(const Resources& limits) {
        Resources most;
        for (const EndedAttempt& attempt : attempts_)
            most = {std::max(most.time, attempt.ref.task->limits.time),
                    std::max(most.memory, attempt.ref.task->limits.memory)};
        for (const TaskRef ref : unstarted_) {
            Task& task = *ref.task;
            for (const Resource resource : all_resources)
                task.limits.set(resource, limits[resource] > 0 ? limits[resource]
                                                               : std::max(task.limits[resource], most[resource]));
            task.attempt += 1;
            task.uncounted += 1;
            jobs_.transition(ref, Resubmitting{},
                             "you asked for a retry, since it never started; it gets " +
                                 describe_limits(ref.watch->record, task.limits));
            result_.decided.emplace_back(ref, "never started");
        }
    }

    RetryDecider& decider_;
    WatchedJobs& jobs_;
    Cluster& cluster_;
    const std::vector<Signature>& signatures_;
    std::map<const Task*, Task> before_;
    std::vector<EndedAttempt> attempts_;
    TaskRefs unstarted_;
    ByHand result_;
};

} // namespace

ByHand retry_by_hand(RetryDecider& decider, Cluster& cluster, const std::vector<Signature>& signatures,
                     const TaskRefs& refs, const Resources& limits) {
    return HandRetry(decider, cluster, signatures).decide(refs, limits);
}

void carry_out_retries(Store& store, Cluster& cluster, const Site& site) {
    GuardedCluster guarded(cluster, [&] { store.require_lease(); });
    WatchedJobs jobs = load_watched_jobs(store, guarded, site, [](const std::string& /*line*/) {});
    look_again(jobs, guarded);
    requeue_tasks(jobs, guarded, site);
    resubmit_tasks(jobs, guarded, site);
    mark_changed_jobs(jobs, guarded);
    for (const Watch& watch : jobs.watches) publish_successors(store, watch);
    publish_retries(jobs);
    update_dependents(jobs, guarded, site);
}

} // namespace sfit
