#include "agent/retry/steps.hpp"

#include "common/state/spool.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/dependency_repair.hpp"

#include <list>
#include <set>

namespace sfit {
namespace {

/// Finds what has become of the parents that Slurm counts as failed, each once.
class Parents {
public:
    explicit Parents(WatchedJobs& jobs) : jobs_(jobs) {}

    TermRepair repair_of(const Dependency::Term& term, const QueuedJob& child) {
        if (!term.failed) return {};
        const auto number = term.type == "aftercorr" ? task_index(child.id) : task_index(term.job);
        const auto [entry, is_new] = repairs_.try_emplace({term.type, std::string(array_id(term.job)), number},
                                                          TermRepair{Repair::never_satisfied});
        if (Watch* parent = is_new && term.needs_success() ? watch_of(array_id(term.job)) : nullptr)
            entry->second = repair_for_parent(*parent, number, jobs_.queue);
        return entry->second;
    }

private:
    /// A child may have been submitted just as its parent's watch closed.
    Watch* watch_of(std::string_view job_id) {
        const auto match = find_submission(jobs_.store, job_id);
        if (!match || !match->record.watched) return nullptr;
        const auto queued = jobs_.queue.lower_bound(job_id);
        for (auto job = queued; job != jobs_.queue.end() && job->first.starts_with(job_id); ++job)
            if (array_id(job->first) == job_id && job->second.restarts == 0 &&
                job->second.submitted > match->submitted + clock_skew)
                return nullptr;
        for (Watch& watch : jobs_.watches)
            if (watch.record.token == match->record.token) return &watch;
        Watch& closed = closed_.emplace_back(load_watch(jobs_.store, match->record.token));
        return jobs_.now() - closed.changed < std::chrono::days(1) ? &closed : nullptr;
    }

    WatchedJobs& jobs_;
    std::map<std::tuple<std::string, std::string, std::optional<int>>, TermRepair> repairs_;
    std::list<Watch> closed_;
};

} // namespace

std::set<std::string> update_dependents(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    std::set<std::string_view> to_cancel;
    for (const Watch& watch : jobs.watches) {
        const IfNeverSatisfied duty = watch.record.if_never_satisfied;
        if (duty == IfNeverSatisfied::cancel ||
            (duty == IfNeverSatisfied::as_the_site_does && site.kills_invalid_dependents))
            to_cancel.insert(watch.record.job_id);
    }
    Parents parents(jobs);
    std::map<std::string, Words> repointed;
    Words never_satisfied;
    std::set<std::string> waiting;
    for (const auto& [id, job] : jobs.queue) {
        if (!job.pending() || !contains(job.dependency, "after")) continue;
        const auto [kind, dependency] =
            repair_dependency(parse_dependency(job.dependency),
                              [&, &child = job](const auto& term) { return parents.repair_of(term, child); });
        if (kind != Repair::never_satisfied) waiting.emplace(array_id(id));
        if (kind == Repair::replace) repointed[format_dependency(dependency)].push_back(id);
        if (kind == Repair::never_satisfied && to_cancel.contains(array_id(id))) never_satisfied.push_back(id);
    }

    const auto report = [&](const Reply& reply, const Words& ids, const std::string& what) {
        jobs.log(
            fmt::format("job {}: {}", join(id_expressions(ids), ","), reply.kind == Reply::done ? what : reply.text));
        jobs.eventful = jobs.eventful || reply.kind == Reply::done;
    };
    for (const auto& [dependency, ids] : repointed)
        report(cluster.update(ids, {.dependency = dependency}), ids,
               dependency.empty() ? "its parents have succeeded" : "now waits for " + dependency.substr(0, 200));
    if (!never_satisfied.empty())
        report(cluster.cancel(never_satisfied), never_satisfied, "cancelled, because its dependency can never be met");
    return waiting;
}

std::set<std::string> awaited_parents(const Queue& queue) {
    std::set<std::string> parents;
    for (const auto& [id, job] : queue)
        for (const auto& term :
             job.pending() ? parse_dependency(job.dependency).terms : std::vector<Dependency::Term>{})
            if (term.needs_success() && !term.failed) parents.emplace(array_id(term.job));
    return parents;
}

void publish_successors(const StatePaths& paths, const Watch& watch) {
    if (!watch.retried()) return;
    Followed followed{.retried = true};
    for (const Task& task : watch.tasks)
        if (!task.is<Completed>())
            followed.unfinished.push_back(task.needs_stand_in() && !task.stand_in.id.empty() ? task.stand_in.id
                                                                                             : task.slurm_id);
    const auto published = read_followed(paths, watch.record.job_id);
    if (!published || !published->retried || published->unfinished != followed.unfinished)
        publish_followed(paths, watch.record.job_id, followed);
}

} // namespace sfit
