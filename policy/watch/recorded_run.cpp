#include "policy/watch/recorded_run.hpp"

#include "policy/ending/diagnosis.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/watch.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace sfit {
namespace {

/// Slurm's totals count the CPUs and nodes that it worked out; the wrapper's are its own estimate.
double wrapper_scale(const JobRecord& attempt, const SubmissionRecord& record, Mebibytes asked) {
    // Past MaxMemPerCPU the same total is spread over more CPUs, and a filter may put it in another form.
    if (std::abs(attempt.limits.memory.count - asked.count) <= attempt.requested_cpus) return 1;
    const int slurm_units =
        record.memory_form == MemoryForm::per_cpu ? attempt.requested_cpus : attempt.requested_nodes;
    if (record.memory_form == MemoryForm::per_gpu || record.fixed.memory ||
        (record.job.unstated.memory && !record.changed(Resource::memory)) || !record.job.request.memory ||
        slurm_units <= 0)
        return 1;
    return static_cast<double>(record.placement.units(record.memory_form)) / slurm_units;
}

/// Ids are reused, and a requeue changes the submit time.
bool is_attempt_at(const SubmissionRecord& record, const JobRecord& attempt) {
    const Seconds later = attempt.submitted - record.job.submitted;
    return array_id(attempt.id) == record.job_id && later >= -clock_skew &&
           (later <= clock_skew || attempt.name == record.job.identity.name);
}

} // namespace

JobRecord record_of(const QueuedJob& job, const std::string& user, const Resources& limits) {
    JobRecord record;
    record.state = job.state;
    record.signal = job.wait_status & 0x7f;
    record.exit_code = (job.wait_status >> 8) & 0xff;
    record.started = job.started;
    record.ended = job.ended;
    record.elapsed = job.ended - job.started;
    record.node_list = job.host;
    record.id = job.id;
    record.raw_id = job.raw_id;
    record.user = user;
    record.name = job.name;
    record.partition = job.partition;
    record.submitted = job.submitted;
    record.limits = limits;
    record.got_no_node = job.host == "n/a";
    return record;
}

bool is_fully_recorded(const JobRecord& attempt) {
    return job_has_ended(attempt.state) && !attempt.placeholder &&
           std::ranges::all_of(attempt.steps, [](const StepRecord& step) { return is_final(step.state); });
}

std::optional<Ending> recorded_ending(const JobRecord& record, const MemoryAccounting& accounting) {
    const bool dated = record.submitted != Instant{};
    if (record.placeholder || contains(record.id, "[") || (dated && record.started == Instant{})) return std::nullopt;
    if (record.state == JobState::none)
        return record.ended != Instant{} || !dated ? std::optional(Ending::unknown) : std::nullopt;
    const Ending ending = ending_of(record, accounting);
    if (ending == Ending::unknown || (ending == Ending::cancelled && record.elapsed == Seconds(0))) return std::nullopt;
    return ending;
}

Ending ending_given(const ScriptHints& hints, const JobRecord& attempt, Ending recorded,
                    const MemoryAccounting& accounting) {
    if (!hints.limits_steps && hints.warning_signal == 0 && !hints.resumes) return recorded;
    return diagnose(attempt, std::nullopt, accounting, hints).run_ending();
}

Run submitted_run(const JobRecord& attempt, Ending ending, SubmissionRecord record, const Site& site,
                  const AttemptContext& context) {
    const int task = task_index(attempt.id).value_or(-1);
    record.granted = record.granted_to(task);
    record.task_limits.clear();
    complete_request(record, site);
    Run run = run_of(attempt, ending, site.memory);
    const double scale = wrapper_scale(attempt, record, context.asked.value_or(record.granted.memory));
    run.granted.memory = run.granted.memory * scale;
    run.peak = run.peak * scale;
    run.id = record.job_id + attempt.id.substr(array_id(attempt.id).size());
    run.attempt = context.number;
    run.job.identity = record.identity_of(task);
    const bool given_more_cpus = record.scales_with_cpus && run.attempt > 1 && attempt.requested_cpus > record.job.cpus;
    if (!given_more_cpus) run.job.cpus = record.job.cpus;
    // Its memory per CPU is then no guide to what the job needs as submitted.
    run.peak.partial = run.peak.partial || (given_more_cpus && scale != 1);
    run.job.unstated = record.job.unstated;
    for (const Resource resource : all_resources) {
        double request = record.job.request[resource];
        const bool shortened = resource == Resource::time && record.time_min > Seconds(0) &&
                               run.granted.time >= record.time_min && run.granted[resource] < request;
        // What the site gave a job that stated nothing is its request, whatever the wrapper expected.
        if (record.job.unstated[resource] && !record.changed(resource) && !shortened)
            request = context.first ? context.first->job.request[resource] : run.granted[resource];
        // A limit that the site's submit filter or the user lowered is not a cut of ours.
        const bool cut = shortened || (record.changed(resource) && record.granted[resource] < request);
        if (request > 0 && (cut || request < run.granted[resource])) run.job.request.set(resource, request);
    }
    return run;
}

SubmissionEnds ends_of(const SubmissionRecord& record, const std::vector<JobRecord>& attempts, const Site& site) {
    struct Progress {
        AttemptContext next;
        bool over = false;
    };
    std::map<std::string_view, Progress> tasks;
    SubmissionEnds ends;
    for (const JobRecord& attempt : attempts) {
        if (!is_attempt_at(record, attempt)) continue;
        Progress& task = tasks[attempt.id];
        task.over = is_fully_recorded(attempt);
        const auto recorded = recorded_ending(attempt, site.memory);
        if (!recorded) continue;
        ends.runs.push_back(submitted_run(attempt, ending_given(record.hints, attempt, *recorded, site.memory), record,
                                          site, task.next));
        if (task.next.number++ == 1) task.next.first = ends.runs.back();
    }
    ends.over = !tasks.empty() && std::ranges::all_of(tasks, [](const auto& task) { return task.second.over; });
    return ends;
}

} // namespace sfit
