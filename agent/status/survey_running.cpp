// What a survey finds out about its running jobs, from their logs, sstat and the probe.
#include "agent/status/survey.hpp"

#include "agent/watch/logs.hpp"
#include "agent/watch/looks.hpp"
#include "common/os/system.hpp"
#include "common/state/measurements.hpp"
#include "policy/slurm/gres.hpp"

#include <thread>

namespace sfit {
namespace {

/// One sample shows no change, so a job that has none yet gets two.
void sample_silent_jobs(Looks& looks, const std::vector<RunningJob>& running, Survey& survey) {
    constexpr size_t most_sampled = 10;
    std::vector<RunningJob> silent;
    std::ranges::copy_if(running, std::back_inserter(silent), [&](const RunningJob& job) {
        const Look& look = looks.of(*job.queued);
        return look.taken != Instant{} && look.silence(now()) >= job.patience;
    });
    std::vector<RunningJob> due = survey.asked != nullptr ? running : silent;
    const auto is_new = [&](const RunningJob& job) {
        return std::ranges::count(silent, job.queued, &RunningJob::queued) > 0 &&
               looks.of(*job.queued).quiet_for == Seconds(0);
    };
    if (!looks.sample(due, survey.cluster, most_sampled) || std::ranges::none_of(due, is_new)) return;
    std::this_thread::sleep_for(Seconds(1));
    looks.sample(due, survey.cluster, most_sampled);
}

Mebibytes probed_memory(const StatePaths& paths, const QueuedJob& job) {
    const auto measurements = read_measurements(paths, job.raw_id);
    if (measurements.empty() || measurements.back().curve.empty() ||
        measurements.back().started < job.started - clock_skew)
        return {};
    return Mebibytes{measurements.back().curve.back()} * job.nodes;
}

/// Accounting has them only where the site tracks them.
int gpus_of(const RecentTask& task, const SubmissionRecord* record, const JobShape& shape) {
    return std::max(
        {task.attempt != nullptr ? task.attempt->gpus : 0, record != nullptr ? record->placement.gpus : 0,
         static_cast<int>(std::min<std::int64_t>(count_in(shape.value("gres"), {"gpu"}), 1000)) * task.queued->nodes});
}

} // namespace

void judge_running_jobs(Survey& survey) {
    std::vector<std::pair<RecentJob*, RecentTask*>> tasks;
    for (RecentJob& job : survey.jobs)
        for (RecentTask& task : job.tasks)
            if (task.standing == Standing::running && task.queued != nullptr &&
                task.queued->state == JobState::running && !task.queued->suspended)
                tasks.emplace_back(&job, &task);
    const auto is_left_out = [&](const auto& entry) { return survey.asked != nullptr && survey.asked != entry.first; };
    if (std::ranges::all_of(tasks, is_left_out)) return;
    const StatePaths& paths = survey.store->paths();
    Looks looks(paths, "commands", "agent");
    std::map<std::string, JobDetails> details;
    try {
        details = survey.cluster.details();
        // A job of srun or salloc has no log.
        std::erase_if(tasks, [&](const auto& entry) {
            return details[entry.second->queued->id].logs.output.empty() &&
                   (entry.second->attempt == nullptr || entry.second->attempt->batch_step() == nullptr);
        });
        std::vector<RunningJob> running;

        for (const auto& [job, task] : tasks) {
            const QueuedJob& queued = *task->queued;
            running.push_back(
                {&queued, logs_in_queue(queued, details[queued.id]),
                 patience_for(queued.time_limit, job->record != nullptr ? job->record->stall : Seconds(0))});
        }
        find_shared_logs(running);
        std::erase_if(tasks, is_left_out);
        if (survey.asked != nullptr)
            std::erase_if(running, [&](const RunningJob& job) {
                return std::ranges::count(survey.asked->tasks, job.queued, &RecentTask::queued) == 0;
            });
        looks.read_logs_of(running, survey.signatures(), now(), Milliseconds(500));
        sample_silent_jobs(looks, running, survey);
        looks.save(survey.cluster.queue());
    } catch (const Error&) {
        // They are told of by the looks that there are.
    }
    const Words paid = paid_partitions(survey.config.targets);
    const bool has_agent = !survey.config.sentinel || Lease::holder(paths.agent_lease());
    int probes_left = 50;
    for (const auto& [job, task] : tasks) {
        const Look& look = looks.of(*task->queued);
        const bool reads_probe = --probes_left >= 0;
        if (look.count || look.usage || reads_probe) survey.complete(*job);
        judge_running(*task, look, job->record, survey.site, paid, now());
        task->has_agent = has_agent;
        task->logs_as_submitted = job->record != nullptr && logs_as_submitted(*task->queued, *job->record) ==
                                                                logs_in_queue(*task->queued, details[task->queued->id]);
        task->gpus = gpus_of(*task, job->record, details[task->queued->id].shape);
        if (job->record != nullptr && job->record->measured && reads_probe)
            task->memory = probed_memory(paths, *task->queued);
        if (!task->memory && look.usage && now() - look.sampled < Minutes(1)) task->memory = look.usage->memory;
    }
}

} // namespace sfit
