#include "policy/status/recent_jobs.hpp"

#include "policy/slurm/ceilings.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/watch/bad_nodes.hpp"
#include "policy/watch/recorded_run.hpp"

#include <set>

namespace sfit {
namespace {

/// What Slurm has of one task.
struct Seen {
    const QueuedJob* queued = nullptr;
    const JobRecord* attempt = nullptr;
};

struct SeenJob {
    std::string name;
    Instant submitted = Instant::max();
    std::map<int, Seen> tasks;
};

/// An id that comes again under another name has been given to another job.
SeenJob& job_seen(std::map<std::string, SeenJob, std::less<>>& jobs, std::string_view id, const std::string& name,
                  Instant submitted) {
    SeenJob& job = jobs[std::string(array_id(id))];
    if (job.name != name && submitted - clock_skew > job.submitted) job = {};
    job.name = name;
    job.submitted = std::min(job.submitted, submitted);
    return job;
}

std::map<std::string, SeenJob, std::less<>> jobs_seen(const Queue& queue, const std::vector<JobRecord>& attempts) {
    std::map<std::string, SeenJob, std::less<>> jobs;
    for (const JobRecord& attempt : attempts) {
        if (attempt.placeholder) continue;
        SeenJob& job = job_seen(jobs, attempt.id, attempt.name, attempt.submitted);
        // A shared row may still name a task that has started since.
        for (const int number : numbers_in_id(attempt.id))
            if (!contains(attempt.id, "[") || !job.tasks.contains(number)) job.tasks[number].attempt = &attempt;
    }
    for (const auto& [id, queued] : queue) {
        if (queued.unreadable) continue;
        SeenJob& job = job_seen(jobs, id, queued.name, queued.submitted);
        for (const int number : numbers_in_id(id)) {
            Seen& seen = job.tasks[number];
            seen.queued = &queued;
            if (seen.attempt != nullptr && seen.attempt->submitted != queued.submitted) seen.attempt = nullptr;
        }
    }
    return jobs;
}

Demand demand_in(const JobRecord& attempt, const std::string& partition) {
    return {{.partitions = partition,
             .account = attempt.account,
             .cpus = attempt.cpus,
             .nodes = attempt.nodes,
             .gpus = attempt.gpus},
            MemoryForm::per_node,
            attempt.limits,
            1,
            attempt.limits.memory};
}

/// Twice the limit that ran out, or enough for the `need` of time that its progress has shown, or as much as the
/// partition allows.
Resources larger_than(const JobRecord& attempt, Resource resource, const Site& site, const std::string& partition,
                      Seconds need) {
    const Demand demand = demand_in(attempt, partition);
    const double failed = attempt.limits[resource];
    const double amount = std::min(need > Seconds(0) ? seconds_in(limit_for(need)) : round_limit(resource, 2 * failed),
                                   ceilings_for(site, demand).bounds[resource].ceiling);
    Resources larger;
    if (failed > 0 && amount > std::max(failed, seconds_in(need)))
        larger.set(resource, resource == Resource::memory ? std::floor(amount / attempt.nodes) : amount);
    return larger;
}

void judge_live(RecentTask& task, const Site& site) {
    const QueuedJob& job = *task.queued;
    task.since = job.pending() ? job.submitted : job.started;
    task.standing = job.pending() ? Standing::pending : Standing::running;
    if (job.pending()) task.outlook = outlook_of(site, job);
    // Its owner knows of a hold of their own.
    if (task.outlook.kind >= Outlook::held && job.reason != "JobHeldUser") task.standing = Standing::blocked;
}

RecentTask unwatched_task(int number, const Seen& seen, const Site& site, bool has_queue) {
    RecentTask task{.number = number, .queued = seen.queued, .attempt = seen.attempt};
    const JobState state = seen.queued != nullptr ? seen.queued->state : seen.attempt->state;
    if (job_has_ended(state)) {
        task.since = seen.queued != nullptr ? seen.queued->ended : seen.attempt->ended;
        // Accounting gets the end of a job's steps a little after the controller.
        JobRecord record = seen.attempt != nullptr && (seen.queued == nullptr || is_fully_recorded(*seen.attempt))
                               ? *seen.attempt
                               : record_of(*seen.queued, "", {});
        std::erase_if(record.steps, [](const StepRecord& step) { return !is_final(step.state); });
        record.placeholder = false;
        Diagnosis diagnosis = diagnose(record, std::nullopt, site.memory);
        if (seen.queued != nullptr) diagnosis.status = seen.queued->wait_status >> 8;
        judge_ending(task, std::move(diagnosis), site);
    } else if (seen.queued != nullptr) {
        judge_live(task, site);
    } else {
        task.since = std::max(seen.attempt->submitted, seen.attempt->started);
        if (!has_queue) task.standing = state == JobState::running ? Standing::running : Standing::pending;
    }
    return task;
}

RecentTask watched_task(const Watch& watch, const Task& own, const Seen& seen, const Site& site) {
    RecentTask task{
        .number = own.number, .since = watch.changed, .queued = seen.queued, .attempt = seen.attempt, .task = &own};
    if (own.ended() != nullptr) {
        if (own.target.empty() && own.last_end != Instant{}) task.since = own.last_end;
        task.standing = own.is<Completed>()   ? Standing::completed
                        : own.is<Failed>()    ? Standing::failed
                        : own.is<Cancelled>() ? Standing::cancelled
                                              : Standing::unknown;
        task.awaits_blame = watch.open && awaits_blame(own, watch.changed);
        if (own.no_retry.kind == StopReason::submitted_again) task.repeated_as = own.no_retry.text;
        const Diagnosis bare = Diagnosis::of(own.is<Cancelled>() ? Diagnosis::cancelled
                                             : own.step_killed() ? Diagnosis::step_killed
                                                                 : Diagnosis::completed);
        if (!own.is<Forgotten>())
            judge_ending(task, own.is<Failed>() || own.last.ending == bare.ending ? own.last : bare, site);
        return task;
    }
    task.since = std::max(own.last_end, watch.record.job.submitted);
    task.standing = own.is<Away>() ? Standing::remote : own.is<Watching>() ? Standing::watched : Standing::retrying;
    if (task.standing != Standing::watched || seen.queued == nullptr || seen.queued->has_ended()) return task;
    judge_live(task, site);
    if (own.is_stopped && seen.queued->held()) task.standing = Standing::blocked;
    if (task.standing == Standing::pending && own.attempt > 1) task.standing = Standing::retrying;
    return task;
}

/// The agent knows no more than Slurm of a job that it has let go, or that its owner has requeued since.
bool is_slurms_to_tell(const Task& task, const Seen& seen) {
    if (task.ended() == nullptr || !task.target.empty() || (seen.queued == nullptr && seen.attempt == nullptr))
        return false;
    return task.is<Forgotten>() || (task.ended()->stop.kind == StopReason::not_opted_in && !task.last) ||
           (seen.queued != nullptr &&
            (seen.queued->live() || (task.is<Failed>() && seen.queued->state == JobState::completed &&
                                     seen.queued->submitted > task.handled_submit)));
}

/// The tasks of the parent's that the term waits for, and that have failed for good.
JobId failures_in(const RecentJob& parent, const Dependency::Term& term, int child_number) {
    const auto named = term.type == "aftercorr" && child_number >= 0 ? child_number : task_index(term.job);
    JobId failed;
    for (const RecentTask& task : parent.tasks) {
        const bool is_lost = task.standing == Standing::failed || (term.failed && task.standing == Standing::cancelled);
        if (!is_lost || (named && task.number >= 0 && task.number != *named)) continue;
        failed.job = parent.id;
        if (task.number >= 0) failed.tasks.push_back(task.number);
    }
    return failed;
}

/// Slurm calls a dependency failed until the agent has pointed it at the parent's retry. And it does not call one on
/// an array failed until all of that has ended.
void judge_children(std::vector<RecentJob>& jobs) {
    std::map<std::string_view, const RecentJob*> by_id;
    for (const RecentJob& job : jobs) by_id[job.id] = &job;
    // An array's tasks mostly wait alike.
    std::map<std::tuple<std::string, int>, std::pair<JobId, bool>> known;
    const auto parents_of = [&](const std::string& text, int number) {
        const Dependency dependency = parse_dependency(text);
        JobId lost;
        bool may_be_met = true;
        for (const auto& term : dependency.terms) {
            const auto parent = term.needs_success() ? by_id.find(array_id(term.job)) : by_id.end();
            const JobId failed = parent != by_id.end() ? failures_in(*parent->second, term, number) : JobId{};
            const bool is_retried = parent != by_id.end() && failed.job.empty() &&
                                    parent->second->tasks[0].task != nullptr &&
                                    parent->second->leading_task().standing != Standing::unknown;
            may_be_met = may_be_met && (!term.failed || is_retried);
            if (lost.job.empty() && (term.failed || !dependency.any_of)) lost = failed;
        }
        return std::pair(lost, may_be_met);
    };
    for (RecentJob& job : jobs)
        for (RecentTask& task : job.tasks) {
            if (!task.is_live() || task.queued == nullptr || !task.queued->pending() ||
                !task.queued->reason.starts_with("Dependency"))
                continue;
            const std::string& text = task.queued->dependency;
            const auto [entry, is_new] = known.try_emplace({text, contains(text, "aftercorr") ? task.number : -1});
            if (is_new) entry->second = parents_of(text, task.number);
            const auto& [lost, may_be_met] = entry->second;
            const bool is_over = task.queued->reason == "DependencyNeverSatisfied";
            if (!lost.job.empty() && (is_over || !contains(text, "?"))) {
                task.failed_parent = lost;
                task.standing = Standing::blocked;
            } else if (is_over && may_be_met) {
                task.standing = Standing::pending;
                task.outlook = {};
            }
        }
}

} // namespace

std::string_view name_of(Standing standing) {
    return std::array{"failed",  "blocked", "retrying",  "running",      "in the cloud", "pending",
                      "watched", "unknown", "cancelled", "ran to limit", "completed"}
        .at(static_cast<size_t>(standing));
}

bool RecentTask::needs_attention() const {
    if (repeated_as || dismissed) return false;
    return standing <= Standing::blocked || hang != Hang::none || need ||
           (standing == Standing::completed && diagnosis.cause != Cause::none);
}

std::string RecentJob::id_of(const RecentTask& task) const { return id_with_task(id, task.number); }

void RecentJob::keep_tasks_of(const JobId& named) {
    std::erase_if(tasks, [&](const RecentTask& task) { return !named.includes(task.number); });
    is_whole = named.tasks.empty();
}

const RecentTask& RecentJob::leading_task() const {
    return *std::ranges::min_element(tasks, {}, [](const RecentTask& task) {
        return std::tuple(!task.needs_attention(), !task.is_live(), task.standing, -task.since.time_since_epoch());
    });
}

bool is_helper_job(std::string_view name) { return name == sentinel_name || name == "sfit-away"; }

void judge_ending(RecentTask& task, Diagnosis diagnosis, const Site& site) {
    if (task.task == nullptr)
        task.standing = diagnosis.ending == Ending::completed   ? Standing::completed
                        : diagnosis.ending == Ending::cancelled ? Standing::cancelled
                                                                : Standing::failed;
    const auto resource = exhausted(diagnosis.ending);
    task.larger = resource && task.attempt != nullptr
                      ? larger_than(*task.attempt, *resource, site, task.attempt->partition, diagnosis.need)
                      : Resources{};
    task.diagnosis = std::move(diagnosis);
    if (task.standing == Standing::failed && task.diagnosis.cause == Cause::none) task.diagnosis.cause = Cause::unknown;
}

void find_partitions(RecentTask& task, const Site& site, const Words& paid) {
    const auto resource = exhausted(task.diagnosis.ending);
    if (task.outlook.unmet) {
        task.partitions = fitting_partitions(site, demand_of(*task.queued), paid);
    } else if (resource && task.attempt != nullptr && task.attempt->limits[*resource] > 0 &&
               task.larger == Resources{}) {
        Demand demand = demand_in(*task.attempt, "");
        demand.limits.set(*resource, 1.25 * std::max(demand.limits[*resource], seconds_in(task.diagnosis.need)));
        task.partitions = fitting_partitions(site, demand, paid);
        std::erase(task.partitions, task.attempt->partition);
        if (!task.partitions.empty())
            task.larger = larger_than(*task.attempt, *resource, site, task.partitions[0], task.diagnosis.need);
    }
}

void judge_running(RecentTask& task, const Look& look, const SubmissionRecord* record, const Site& site,
                   const Words& paid, Instant now) {
    const QueuedJob& job = *task.queued;
    task.look = look;
    task.hang =
        look.likely_hang(now, patience_for(job.time_limit, record != nullptr ? record->stall : Seconds(0)), job.cpus);
    if (task.hang != Hang::none || (record != nullptr && record->hints.resumes)) return;
    // Slurm puts a job's end back by the time for which it was suspended.
    task.need =
        need_beyond(look, job.time_limit > Seconds(0) ? std::max(job.time_limit, job.ended - job.started) : Seconds(0));
    if (!task.need) return;
    Demand demand = demand_of(job);
    demand.limits.time = limit_for(*task.need);
    if (unmet_request(site, demand, true)) task.partitions = fitting_partitions(site, demand, paid);
    if (!unmet_request(site, demand, true) || !task.partitions.empty()) task.larger.time = demand.limits.time;
}

std::vector<RecentJob> recent_jobs(const std::optional<Queue>& queue, const std::vector<JobRecord>& attempts,
                                   const std::vector<Watch>& watches, const Site& site) {
    static const Queue none;
    const auto seen_jobs = jobs_seen(queue ? *queue : none, attempts);
    std::set<std::string_view> claimed;
    std::vector<RecentJob> jobs;
    for (const Watch& watch : watches) {
        if (watch.tasks.empty()) continue;
        const SubmissionRecord& record = watch.record;
        const auto claim = [&](std::string_view id, int number) {
            const auto found = seen_jobs.find(array_id(id));
            if (found == seen_jobs.end()) return Seen{};
            const SeenJob& job = found->second;
            const bool in_time = std::chrono::abs(job.submitted - record.job.submitted) <= clock_skew;
            if (job.name != record.job.identity.name && !in_time) return Seen{};
            claimed.insert(found->first);
            return job.tasks.contains(number) ? job.tasks.at(number) : Seen{};
        };
        RecentJob& job =
            jobs.emplace_back(RecentJob{record.job_id, record.job.identity.name, record.job.submitted, &record});
        claim(record.job_id, -1);
        for (const Task& task : watch.tasks) {
            for (const ReplacedJob& replaced : task.replaced) claim(replaced.id, -1);
            const Seen seen = task.id_lost_at == Instant{} ? claim(task.slurm_id, task.number) : Seen{};
            job.tasks.push_back(is_slurms_to_tell(task, seen)
                                    ? unwatched_task(task.number, seen, site, queue.has_value())
                                    : watched_task(watch, task, seen, site));
        }
    }
    for (const auto& [id, seen] : seen_jobs) {
        if (claimed.contains(id) || is_helper_job(seen.name) || seen.tasks.empty()) continue;
        RecentJob& job = jobs.emplace_back(RecentJob{id, seen.name, seen.submitted});
        for (const auto& [number, task] : seen.tasks)
            job.tasks.push_back(unwatched_task(number, task, site, queue.has_value()));
    }
    judge_children(jobs);
    std::ranges::stable_sort(jobs, {},
                             [](const RecentJob& job) { return std::pair(job.submitted, parse_integer(job.id)); });
    return jobs;
}

bool may_be_on_purpose(const RecentJob& job, const RecentTask& task) {
    return task.standing == Standing::failed && task.task == nullptr && task.attempt != nullptr &&
           task.diagnosis.only_reached_limit() && (job.record == nullptr || !job.record->opted_in);
}

void note_runs_to_limit(std::vector<RecentJob>& jobs, std::vector<Run> stored, const std::vector<JobRecord>& attempts,
                        const Site& site) {
    using Key = std::pair<std::string, Instant>;
    std::map<std::string_view, const SubmissionRecord*> records;
    for (const RecentJob& job : jobs) records[job.id] = job.record;
    std::set<Key> known;
    for (const Run& run : stored) known.emplace(run.id, run.started);
    for (const JobRecord& attempt : attempts) {
        const auto ending = recorded_ending(attempt, site.memory);
        if (!ending || known.contains({attempt.id, attempt.started})) continue;
        const SubmissionRecord* record = records[array_id(attempt.id)];
        stored.push_back(record != nullptr ? submitted_run(attempt, *ending, *record, site, {})
                                           : run_of(attempt, *ending, site.memory));
    }
    std::vector<const Run*> by_end;
    by_end.reserve(stored.size());
    for (const Run& run : stored) by_end.push_back(&run);
    std::ranges::stable_sort(by_end, {}, &Run::ended);
    const std::vector<ToLimit> signs = ran_to_limit(by_end, longest_limit(site));
    std::map<Key, ToLimit> on_purpose;
    for (size_t i = 0; i < by_end.size(); ++i)
        if (is_on_purpose(signs[i])) on_purpose[{by_end[i]->id, by_end[i]->started}] = signs[i];
    for (RecentJob& job : jobs)
        for (RecentTask& task : job.tasks) {
            if (!may_be_on_purpose(job, task)) continue;
            task.to_limit = on_purpose[{task.attempt->id, task.attempt->started}];
            if (task.to_limit != ToLimit::no) task.standing = Standing::to_limit;
        }
}

} // namespace sfit
