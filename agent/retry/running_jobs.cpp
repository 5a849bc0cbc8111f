#include "agent/retry/steps.hpp"
#include "agent/store/watch_table.hpp"
#include "agent/words/endings.hpp"

#include <fmt/core.h>
#include <utility>

namespace sfit {
namespace {

bool is_running(const WatchedJobs& jobs, TaskRef ref) {
    const QueuedJob* job = jobs.entry(ref);
    return ref.task->is<Watching>() && job != nullptr && job->state == JobState::running && !job->unreadable;
}

/// Only a pace that has been measured is worth a mail.
void warn_of_lateness(WatchedJobs& jobs, TaskRef ref, const Look& look) {
    const Seconds limit = jobs.entry(ref)->time_limit;
    const auto need = need_beyond(look, limit);
    WatchNotes& notes = ref.watch->notes;
    if (!need || notes.was_warned || ref.watch->record.hints.resumes ||
        !estimate_of(look).value_or(Estimate{}).is_timed)
        return;
    const std::string text =
        fmt::format("will not finish in its limit of {}: {}", format_time(limit), describe_need(look, *need));
    notes.was_warned = true;
    notes.notices.push_back({Notice::warning, ref.task->number, text});
    jobs.store.transact([&] {
        put_notes(jobs.store, *ref.watch);
        jobs.tell(ref, "it " + text);
    });
}

/// The intent is stored first, so that the attempt's end is known for sfit's own doing.
void end_attempts(WatchedJobs& jobs, Cluster& cluster, const std::vector<std::pair<TaskRef, Instant>>& hung) {
    if (hung.empty()) return;
    jobs.queue = cluster.queue();
    Words ids;
    for (const auto& [ref, started] : hung) {
        const QueuedJob* job = jobs.entry(ref);
        if (!is_running(jobs, ref) || job->started != started || job->suspended) continue;
        if (std::exchange(ref.task->stalled, job->submitted) != job->submitted) {
            ref.task->stalls += 1;
            jobs.save(ref, fmt::format("attempt {} has done nothing for {}, so it is ended", ref.task->attempt,
                                       format_time(ref.watch->record.stall)));
        }
        ids.push_back(ref.task->slurm_id);
    }
    if (!ids.empty()) cluster.kill(ids);
}

} // namespace

void look_at_running_jobs(WatchedJobs& jobs, Cluster& cluster, const LogReader& reader) {
    constexpr size_t most_sampled = 20;
    TaskRefs refs = jobs.tasks_in<Watching>();
    std::erase_if(refs, [&](TaskRef ref) { return !is_running(jobs, ref); });
    if (refs.empty()) return;
    Looks& looks = jobs.looks();
    const Instant now = jobs.now();
    std::vector<RunningJob> all;
    for (const TaskRef ref : refs) {
        const QueuedJob& job = *jobs.entry(ref);
        const SubmissionRecord& record = ref.watch->record;
        all.push_back({&job, logs_as_submitted(job, record), patience_for(job.time_limit, record.stall)});
    }
    find_shared_logs(all);
    std::vector<RunningJob> due;
    for (const RunningJob& job : all) {
        Look& look = looks.of(*job.queued);
        if (job.queued->suspended)
            look = {look.id, look.started};
        else if (std::chrono::abs(now - look.taken) >= std::min<Seconds>(job.patience / 10, Minutes(1)))
            due.push_back(job);
    }
    if (due.empty()) return;
    looks.read_logs_of(due, reader, now, Seconds(2));

    std::vector<RunningJob> silent;
    for (size_t i = 0; i < refs.size(); ++i) {
        const Look& look = looks.of(*all[i].queued);
        const Seconds quarter = all[i].patience / 4;
        if (look.taken == now && look.silence(now) >= quarter && std::chrono::abs(now - look.sampled) >= quarter &&
            (refs[i].watch->record.stall > Seconds(0) || look.is_overdue(now)))
            silent.push_back(all[i]);
    }
    looks.sample(silent, cluster, most_sampled);
    looks.save(jobs.queue);

    std::vector<std::pair<TaskRef, Instant>> hung;
    for (const TaskRef ref : refs) {
        const Look& look = looks.of(*jobs.entry(ref));
        const Seconds stall = ref.watch->record.stall;
        const Hang hang = stall > Seconds(0) && look.sampled >= now ? look.proven_hang(now, stall) : Hang::none;
        if (stall > Seconds(0) && look.sampled >= now && !look.usage && look.silence(now) > stall &&
            look.silence(now) <= stall + stall / 2)
            jobs.tell(ref, "it is silent, but sstat does not say what it uses, so stall= cannot end it");
        if (may_be_ended(hang, ref.watch->record))
            hung.emplace_back(ref, look.started);
        else
            warn_of_lateness(jobs, ref, look);
    }
    end_attempts(jobs, cluster, hung);
}

} // namespace sfit
