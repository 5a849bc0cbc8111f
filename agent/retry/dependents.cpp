#include "agent/retry/dependents.hpp"

#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "common/state/spool.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>
#include <list>
#include <set>
#include <span>

namespace sfit {
namespace {

/// What has become of a term that Slurm counts as failed.
struct Repair {
    enum Kind { replace, wait, never_satisfied };
    Kind kind = replace;
    Words attempts; ///< that must still succeed
};

class Repairer {
public:
    explicit Repairer(Round& round) : round_(round) {}

    /// The child's new dependency, if it is to have one; `never_satisfied` if it can never run.
    std::pair<Repair::Kind, Dependency> repair(const QueuedJob& child) {
        const Dependency old = parse_dependency(child.dependency);
        Dependency fresh{.any_of = old.any_of};
        size_t never_satisfied = 0;
        bool waiting = false;
        bool replaced = false;
        for (const auto& term : old.terms) {
            if (!term.failed) {
                fresh.terms.push_back(term);
                continue;
            }
            const Repair& repair = repair_of(term, child);
            never_satisfied += repair.kind == Repair::never_satisfied ? 1 : 0;
            // "Any of" cannot hold "all of these tasks".
            waiting = waiting || repair.kind == Repair::wait || (old.any_of && repair.attempts.size() > 1);
            if (repair.kind != Repair::replace) continue;
            if (old.any_of && repair.attempts.empty()) return {Repair::replace, {}};
            replaced = true;
            for (const std::string& id : repair.attempts) fresh.terms.push_back({"afterok", id});
        }
        if (never_satisfied > 0 && (!old.any_of || never_satisfied == old.terms.size()))
            return {Repair::never_satisfied, {}};
        constexpr size_t most_terms = 2000;
        return {replaced && !waiting && fresh.terms.size() <= most_terms ? Repair::replace : Repair::wait, fresh};
    }

private:
    const Repair& repair_of(const Dependency::Term& term, const QueuedJob& child) {
        const auto number = term.type == "aftercorr" ? task_index(child.id) : task_index(term.job);
        const auto [entry, is_new] =
            repairs_.try_emplace({term.type, std::string(array_id(term.job)), number}, Repair{Repair::never_satisfied});
        if (Watch* parent = is_new && term.needs_success() ? watch_of(array_id(term.job)) : nullptr)
            entry->second = inspect(*parent, number);
        return entry->second;
    }

    Repair inspect(Watch& parent, std::optional<int> number) const {
        const Task* only = number ? parent.find(*number) : nullptr;
        Repair repair;
        for (const Task& task : only != nullptr ? std::span(only, 1) : std::span<const Task>(parent.tasks)) {
            if (task.state == TaskState::completed) continue;
            // Slurm takes an id that it has forgotten as met, so only a live job may be named.
            const QueuedJob* job = round_.entry(parent, task);
            const bool live = job != nullptr && !job->has_ended() && job->state != "COMPLETING";
            if (live && (task.state == TaskState::watching || task.state == TaskState::forgotten))
                repair.attempts.push_back(task.slurm_id);
            else if (task.concluded())
                return {Repair::never_satisfied};
            else
                repair.kind = Repair::wait;
        }
        return repair;
    }

    /// A child may have been submitted just as its parent's watch closed.
    Watch* watch_of(std::string_view job_id) {
        const auto match = find_submission(round_.store, job_id);
        if (!match || !match->record.watched) return nullptr;
        const auto queued = round_.queue.lower_bound(job_id);
        for (auto job = queued; job != round_.queue.end() && job->first.starts_with(job_id); ++job)
            if (array_id(job->first) == job_id && job->second.restarts == 0 &&
                job->second.submitted > match->submitted + clock_skew)
                return nullptr;
        for (Watch& watch : round_.watches)
            if (watch.record.token == match->record.token) return &watch;
        Watch& closed = closed_.emplace_back(load_watch(round_.store, match->record.token));
        return round_.cluster.now() - closed.changed < std::chrono::days(1) ? &closed : nullptr;
    }

    Round& round_;
    std::map<std::tuple<std::string, std::string, std::optional<int>>, Repair> repairs_;
    std::list<Watch> closed_;
};

} // namespace

std::set<std::string> update_dependents(Round& round) {
    std::set<std::string_view> to_cancel;
    for (const Watch& watch : round.watches) {
        const IfNeverSatisfied duty = watch.record.if_never_satisfied;
        if (duty == IfNeverSatisfied::cancel ||
            (duty == IfNeverSatisfied::as_the_site_does && round.site.kills_invalid_dependents))
            to_cancel.insert(watch.record.job_id);
    }
    Repairer repairer(round);
    std::map<std::string, Words> repointed;
    Words never_satisfied;
    std::set<std::string> waiting;
    for (const auto& [id, job] : round.queue) {
        if (!job.pending() || !contains(job.dependency, "after")) continue;
        const auto [kind, dependency] = repairer.repair(job);
        if (kind != Repair::never_satisfied) waiting.emplace(array_id(id));
        if (kind == Repair::replace) repointed[format_dependency(dependency)].push_back(id);
        if (kind == Repair::never_satisfied && to_cancel.contains(array_id(id))) never_satisfied.push_back(id);
    }

    const auto report = [&](const Reply& reply, const Words& ids, const std::string& what) {
        if (reply.kind == Reply::unknown) throw NoAnswer("cannot reach the controller: {}", reply.text);
        round.tools.log(
            fmt::format("job {}: {}", join(id_expressions(ids), ","), reply.kind == Reply::done ? what : reply.text));
        round.eventful = round.eventful || reply.kind == Reply::done;
    };
    for (const auto& [dependency, ids] : repointed) {
        round.store.require_lease();
        report(round.cluster.update(ids, {.dependency = dependency}), ids,
               dependency.empty() ? "its parents have succeeded" : "now waits for " + dependency.substr(0, 200));
    }
    if (never_satisfied.empty()) return waiting;
    round.store.require_lease();
    report(round.cluster.cancel(never_satisfied), never_satisfied,
           "cancelled, because its dependency can never be met");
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
        if (task.state != TaskState::completed)
            followed.unfinished.push_back(task.needs_stand_in() && !task.stand_in.empty() ? task.stand_in
                                                                                          : task.slurm_id);
    const auto published = read_followed(paths, watch.record.job_id);
    if (!published || !published->retried || published->unfinished != followed.unfinished)
        publish_followed(paths, watch.record.job_id, followed);
}

} // namespace sfit
