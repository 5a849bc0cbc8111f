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
    explicit Parents(WatchedJobs& jobs)
        : jobs_(jobs), any_resumes_(std::ranges::any_of(jobs.watches, needs_segment_terms)) {}

    TermRepair repair_of(const Dependency::Term& term, const QueuedJob& child) {
        if (const auto parent = segment_parent(term)) return repair_of_segment_term(*parent);
        if (!term.failed) return {};
        const bool corresponds = term.type == "aftercorr" && task_index(child.id);
        const auto number = corresponds ? task_index(child.id) : task_index(term.job);
        Watch* parent = term.needs_success() ? watch_of(array_id(term.job)) : nullptr;
        if (parent == nullptr) return {Repair::never_satisfied};
        TermRepair repair = repair_for(*parent, number);
        repair.corresponds = corresponds && parent->find(*number) != nullptr;
        return repair;
    }

    /// The first of the child's parents that sfit has watched, and that has failed or resumes.
    Watch* first_of(const QueuedJob& child) {
        for (const auto& term : parse_dependency(child.dependency).terms) {
            const auto resuming = segment_parent(term);
            if (Watch* parent =
                    term.failed || resuming ? watch_of(array_id(resuming.value_or(term.job))) : resuming_parent(term))
                return parent;
        }
        return nullptr;
    }

    /// Returns whether any was lacking.
    bool add_segment_terms(Dependency& dependency, const QueuedJob& child) {
        bool added = false;
        for (const auto& term : std::vector(dependency.terms)) {
            Watch* parent = resuming_parent(term);
            if (parent == nullptr) continue;
            const auto own = term.type == "aftercorr" ? task_index(child.id) : std::nullopt;
            const std::string job =
                own && parent->find(*own) != nullptr ? fmt::format("{}_{}", term.job, *own) : term.job;
            const TermRepair rest = repair_for(*parent, task_index(job));
            if (rest.repair == Repair::replace && !rest.attempts.empty()) added |= add_segment_term(dependency, job);
        }
        return added;
    }

    /// A parent that will never finish, and for which only a segment term keeps the child waiting.
    std::optional<std::string> lost_parent(const Dependency& dependency) {
        if (std::ranges::any_of(dependency.terms, &Dependency::Term::failed)) return std::nullopt;
        for (const auto& term : dependency.terms)
            if (auto parent = segment_parent(term);
                parent && repair_of_segment_term(*parent).repair == Repair::never_satisfied)
                return parent;
        return std::nullopt;
    }

private:
    const TermRepair& repair_for(Watch& parent, std::optional<int> number) {
        const auto [entry, is_new] = repairs_.try_emplace({&parent, number});
        if (is_new) entry->second = repair_for_parent(parent, number, jobs_.queue);
        return entry->second;
    }

    /// It stays while the job that it names is still to finish the work.
    TermRepair repair_of_segment_term(const std::string& job) {
        Watch* parent = watch_of(array_id(job));
        if (parent == nullptr) return {};
        if (std::ranges::all_of(parent->tasks, &Task::is<Completed, Forgotten>)) return {Repair::replace};
        const TermRepair& repair = repair_for(*parent, task_index(job));
        const auto is_named = [&](const std::string& id) { return array_id(id) == array_id(job); };
        const bool stays = repair.repair == Repair::replace && !repair.attempts.empty() &&
                           std::ranges::all_of(repair.attempts, is_named);
        return stays ? TermRepair{} : repair;
    }

    Watch* resuming_parent(const Dependency::Term& term) {
        Watch* parent = any_resumes_ && term.needs_success() && !term.failed ? watch_of(array_id(term.job)) : nullptr;
        return parent != nullptr && needs_segment_terms(*parent) ? parent : nullptr;
    }

    Watch* watch_of(std::string_view job_id) {
        const auto [entry, is_new] = watches_.try_emplace(std::string(job_id));
        if (is_new) entry->second = find_watch(job_id);
        return entry->second;
    }

    /// A child may have been submitted just as its parent's watch closed.
    Watch* find_watch(std::string_view job_id) {
        const auto match = find_submission(jobs_.store, job_id);
        if (!match || !match->record.watched) return nullptr;
        const auto queued = jobs_.queue.lower_bound(job_id);
        for (auto job = queued; job != jobs_.queue.end() && job->first.starts_with(job_id); ++job)
            if (array_id(job->first) == job_id && job->second.restarts == 0 &&
                job->second.submitted > match->submitted + clock_skew)
                return nullptr;
        if (open_.empty())
            for (Watch& watch : jobs_.watches) open_[watch.record.token] = &watch;
        if (const auto open = open_.find(match->record.token); open != open_.end()) return open->second;
        auto closed = try_load_watch(jobs_.store, match->record.token);
        return closed && jobs_.now() - closed->changed < std::chrono::days(1)
                   ? &closed_.emplace_back(std::move(*closed))
                   : nullptr;
    }

    WatchedJobs& jobs_;
    bool any_resumes_;
    std::map<std::string, Watch*> watches_; ///< by job id
    std::map<std::string, Watch*> open_;    ///< by token
    std::map<std::pair<Watch*, std::optional<int>>, TermRepair> repairs_;
    std::list<Watch> closed_;
};

/// What is to be done for the children in the queue.
struct ChildRepairs {
    std::map<std::string, Words> repointed; ///< by their new dependency
    Words never_satisfied;
    std::set<std::string> waiting;
    std::map<std::string, Watch*> noted_on; ///< for each child's job id, the watch that counts Slurm's refusals

    ChildRepairs(WatchedJobs& jobs, Parents& parents, const Site& site) {
        std::map<std::string_view, Watch*> to_cancel;
        for (Watch& watch : jobs.watches) {
            const IfNeverSatisfied duty = watch.record.if_never_satisfied;
            if (duty == IfNeverSatisfied::cancel ||
                (duty == IfNeverSatisfied::as_the_site_does && site.kills_invalid_dependents))
                to_cancel[watch.record.job_id] = &watch;
        }
        for (const auto& [id, job] : jobs.queue) {
            if (!job.pending() || !contains(job.dependency, "after")) continue;
            const Dependency present = parse_dependency(job.dependency);
            auto [kind, dependency] = repair_dependency(
                present, [&, &child = job](const auto& term) { return parents.repair_of(term, child); });
            if (kind == Repair::wait) dependency = present;
            const bool is_whole = std::ranges::none_of(dependency.terms, &Dependency::Term::failed);
            if (is_whole && parents.add_segment_terms(dependency, job)) kind = Repair::replace;
            const std::string child(array_id(id));
            if (const auto lost = kind == Repair::never_satisfied ? parents.lost_parent(present) : std::nullopt) {
                // Whichever way Slurm thinks that the parent has ended, one of these can never be met.
                dependency = {{{"afterok", *lost}, {"afternotok", *lost}}};
                kind = Repair::replace;
            }
            Watch* watch = kind == Repair::replace ? parents.first_of(job) : nullptr;
            if (const auto own = to_cancel.find(child); kind == Repair::never_satisfied && own != to_cancel.end() &&
                                                        job.submitted <= own->second->record.job.submitted + clock_skew)
                watch = own->second;
            if (watch != nullptr && has_given_up(*watch, action_for(child))) continue;
            if (kind != Repair::never_satisfied || watch != nullptr) waiting.insert(child);
            if (watch == nullptr) continue;
            noted_on[child] = watch;
            (kind == Repair::replace ? repointed[format_dependency(dependency)] : never_satisfied).push_back(id);
        }
    }

    static std::string action_for(std::string_view child) { return fmt::format("change the waiting job {}", child); }
};

} // namespace

std::set<std::string> update_dependents(WatchedJobs& jobs, Cluster& cluster, const Site& site) {
    Parents at_last_look(jobs);
    if (ChildRepairs repairs(jobs, at_last_look, site); repairs.noted_on.empty()) return std::move(repairs.waiting);
    jobs.queue = cluster.queue();
    Parents parents(jobs);
    ChildRepairs repairs(jobs, parents, site);
    std::map<std::string, std::string> refused; // by child
    const auto report = [&](const Reply& reply, const Words& ids, const std::string& what) {
        jobs.log(
            fmt::format("job {}: {}", join(id_expressions(ids), ","), reply.kind == Reply::done ? what : reply.text));
        jobs.eventful = true;
        for (const std::string& id : ids)
            if (reply.kind != Reply::done) refused[std::string(array_id(id))] = reply.text;
    };
    for (const auto& [dependency, ids] : repairs.repointed)
        report(cluster.update(ids, {.dependency = dependency}), ids,
               dependency.empty() ? "its parents have succeeded" : "now waits for " + dependency.substr(0, 200));
    if (const Words& ids = repairs.never_satisfied; !ids.empty())
        report(cluster.cancel(ids), ids, "cancelled, because its dependency can never be met");
    for (const auto& [child, complaint] : refused)
        count_refusal(jobs, *repairs.noted_on.at(child), ChildRepairs::action_for(child), complaint);
    return std::move(repairs.waiting);
}

std::set<std::string> awaited_parents(const Queue& queue) {
    std::set<std::string> parents;
    for (const auto& [id, job] : queue) {
        const auto terms = job.pending() ? parse_dependency(job.dependency).terms : std::vector<Dependency::Term>{};
        for (const auto& term : terms) {
            if (term.needs_success() && !term.failed) parents.emplace(array_id(term.job));
            if (const auto resuming = segment_parent(term);
                resuming && std::ranges::none_of(terms, &Dependency::Term::failed))
                parents.emplace(array_id(*resuming));
        }
    }
    return parents;
}

void publish_successors(Store& store, const Watch& watch) {
    if (!watch.retried()) return;
    Followed followed{.retried = true};
    for (const Task& task : watch.tasks) {
        followed.known_until =
            std::max({followed.known_until, task.first_submit, task.handled_submit, task.original_submit});
        if (!task.is<Completed>())
            followed.unfinished.push_back(task.needs_stand_in() && !task.stand_in.id.empty() ? task.stand_in.id
                                                                                             : task.slurm_id);
    }
    if (read_followed(store.paths(), watch.record.job_id) == followed) return;
    if (const auto holder = holder_of_id(store, watch.record.job_id); holder && holder->token == watch.record.token)
        publish_followed(store.paths(), watch.record.job_id, followed);
}

} // namespace sfit
