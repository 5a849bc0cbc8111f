// The words for how a running job is doing.
#include "agent/status/verdict.hpp"

#include "agent/watch/looks.hpp"
#include "agent/words/endings.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <fmt/core.h>

#include <cmath>

namespace sfit {
namespace {

std::string holdings_of(const RecentTask& task) {
    const QueuedJob& job = *task.queued;
    return (task.gpus > 0 ? counted(task.gpus, "GPU") + " and " : "") + counted(job.cpus, "CPU");
}

void advise_on_hang(Verdict& verdict, const RecentJob& job, const RecentTask& task, const Look& look) {
    const bool is_stalled = task.hang == Hang::stalled;
    verdict.text = is_stalled ? "seems stalled" : "may be deadlocked";
    verdict.detail =
        fmt::format(": it has written nothing for {}{}, and {}; it holds {}", format_rough(look.silence(now())),
                    look.ends_in_error ? " after an error"
                    : look.count       ? " at " + look.count->words
                                       : "",
                    is_stalled ? "is idle" : "is busy without reading or writing", holdings_of(task));
    if (task.logs_as_submitted ? !may_be_ended(task.hang, *job.record) : !is_stalled) {
        verdict.advice = "`#SFIT stall=TIME` ends a busy job only if its id is in the names of its logs, and those are "
                         "as it was submitted.";
    } else if (!task.has_agent) {
        verdict.advice = "No agent is running, so `#SFIT stall=TIME` ends nothing.";
    } else if (task.task != nullptr && job.record->stall > Seconds(0)) {
        verdict.advice = "If that lasts, sfit ends it under its stall=.";
        return;
    } else {
        verdict.advice = "`#SFIT stall=TIME` has such a job ended and retried.";
    }
    verdict.advice += " To end it now:";
    verdict.command = "scancel " + task.queued->id;
}

/// The tasks of an array that are late get one command, with the longest limit that any of them needs.
void advise_on_lateness(Verdict& verdict, const RecentJob& job, const RecentTask& task, const Look& look,
                        Seconds need) {
    const QueuedJob& queued = *task.queued;
    verdict.text = "will not finish in time";
    verdict.detail = fmt::format(
        ": {}, which is {} more than its limit of {}", describe_need(look, need),
        format_rough(rough(need) > queued.time_limit ? rough(need) - queued.time_limit : need - queued.time_limit),
        format_time(queued.time_limit));
    JobId late{std::string(array_id(queued.id))};
    Seconds limit = limit_for(need);
    for (const RecentTask& other : job.tasks) {
        if (!other.need || array_id(other.queued->id) != late.job) continue;
        limit = std::max(limit, limit_for(*other.need));
        if (other.number >= 0) late.tasks.push_back(other.number);
    }
    verdict.advice = fmt::format("Only an operator can extend it, with `scontrol update JobId={} TimeLimit={}`.",
                                 late.word(), format_duration(limit));
    const bool is_retried = task.task != nullptr && !task.task->no_retry;
    if (task.larger.time == Seconds(0)) {
        verdict.advice += " No partition allows so long; `#SFIT resume` might finish it.";
    } else if (!is_managed(job) && !is_component(job.id) && (job.record == nullptr || !job.record->fixed.time)) {
        verdict.advice += is_retried && task.partitions.empty() ? " It is watched for a retry; to start that now:"
                                                                : " To start it again with more:";
        verdict.command = fmt::format("scancel {} && sfit retry --time {} {}{}", late.word(), format_duration(limit),
                                      JobId{job.id, late.tasks}.word(),
                                      task.partitions.empty() ? "" : " -- -p " + task.partitions[0]);
    }
}

} // namespace

std::optional<Seconds> time_left(const RecentTask& task) {
    const auto estimate = task.look && task.hang == Hang::none ? estimate_of(*task.look) : std::nullopt;
    return estimate && estimate->end >= now() ? std::optional(estimate->end - now()) : std::nullopt;
}

Verdict verdict_on_running(const RecentJob& recent, const RecentTask& task) {
    const QueuedJob& job = *task.queued;
    if (job.suspended)
        return {.text = "is suspended",
                .outlook =
                    "It goes on when the jobs of higher priority on its nodes end, or an administrator resumes it."};
    const bool has_limit = job.time_limit > Seconds(0);
    // Slurm puts a job's end back by the time for which it was suspended.
    const Instant began = has_limit ? std::max(job.started, job.ended - job.time_limit) : job.started;
    Verdict verdict{"is running",
                    fmt::format(" on {}, and has used {}{}", job.host, format_time(std::max(now() - began, Seconds(0))),
                                has_limit ? " of its " + format_time(job.time_limit) : "")};
    const Look look = task.look.value_or(Look{});
    const auto left = time_left(task);
    Words lines;
    if (task.hang != Hang::none) {
        advise_on_hang(verdict, recent, task, look);
    } else if (task.need) {
        advise_on_lateness(verdict, recent, task, look, *task.need);
    } else if (look.count) {
        // Nothing shows that a counter is the job's last.
        lines.push_back(fmt::format(
            "{} at {}{}.", look.count->is_stage ? "A stage of it is" : "It is", look.count->words,
            left ? fmt::format(", and that count should end in about {}. The job may have more to do after it",
                               format_rough(*left))
                 : ""));
        if (!look.count->is_stage)
            verdict.state = fmt::format("running, count at {:.0f}%{}", std::floor(100 * look.count->done),
                                        left ? fmt::format(" with {} left", format_rough(*left)) : "");
    }
    if (task.memory) {
        const std::string used = format_amount(Resource::memory, task.memory.count);
        const std::string limit =
            job.total_memory ? " of " + format_amount(Resource::memory, job.total_memory.count) : "";
        lines.push_back(fmt::format("Its memory is at {}{}.", used, limit));
        verdict.state = fmt::format("{}, {}{}", verdict.state.empty() ? "running" : verdict.state, used, limit);
    }
    if (recent.tasks.size() == 1) verdict.outlook = join(lines, "\n");
    return verdict;
}

} // namespace sfit
