#include "wrapper/plan/plan.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/process.hpp"
#include "common/os/programs.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/eligibility.hpp"
#include "wrapper/job/identity.hpp"
#include "wrapper/job/launcher.hpp"
#include "wrapper/plan/notes.hpp"
#include "wrapper/plan/steps.hpp"

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

void add_obstacle(SubmissionRecord& record, Obstacle obstacle) {
    if (record.opted_in) record.obstacles.push_back(std::move(obstacle));
    record.watched = eligibility_of(record).retried();
}

void leave_unchanged(SubmissionRecord& record) {
    record.granted = record.job.request;
    record.cut = false;
    record.measured = record.hints.guarded = record.lacks_dependency = false;
    record.gpu = {};
    record.time_min = Seconds(0);
    record.if_never_satisfied = IfNeverSatisfied::leave;
}

void drop_changes(Plan& plan) {
    plan.added_options.clear();
    plan.probe.clear();
    plan.guard.clear();
    plan.script.reset();
    plan.update.reset();
    plan.task_limits.clear();
}

/// Only an administrator may raise a priority, so it is the other jobs that step back.
void let_failures_go_first(Plan& plan, const Submission& submission) {
    const Config& config = plan.config;
    if (!config.fail_first || config.mode == Mode::advise || submission.has("nice") || submission.has("priority") ||
        plan.snapshot->history.jobs().empty())
        return;
    const Chances& chances = plan.sizing.outcome.chances;
    if (!goes_first(chances)) plan.added_options.push_back(fmt::format("--nice={}", config.fail_first_nice));
    plan.record.explanation.push_back(
        !goes_first(chances)
            ? fmt::format("niced by {}, so that your likely failures go first", config.fail_first_nice)
            : fmt::format("it goes before your other jobs, being {:.0f}% likely to fail", 100 * (1 - chances[0])));
}

/// Says now what would otherwise come to light only when the job has failed.
void check_migration(Plan& plan) {
    const Config& config = plan.config;
    if (!config.migration.allowed) return;
    const std::string lack = !config.retry                ? "`#SFIT retry` too"
                             : config.targets.empty()     ? "a [[cloud.target]] in the config"
                             : config.monthly_budget <= 0 ? "a monthly_budget under [cloud] in the config"
                                                          : "";
    if (!lack.empty()) plan.warnings.push_back("it will not be migrated: that takes " + lack);
    for (const Words* patterns : {&config.migration.inputs, &config.migration.outputs})
        for (const std::string& pattern : *patterns)
            if (!pattern_within(plan.record.directory, pattern))
                plan.warnings.push_back(fmt::format("{} cannot be sent to the cloud: it is outside the job's directory",
                                                    printable(pattern)));
}

void arrange_retry(Plan& plan, const Submission& submission) {
    SubmissionRecord& record = plan.record;
    check_migration(plan);
    if (record.stall > Seconds(0) && record.watched && plan.config.sentinel)
        plan.warnings.emplace_back(
            "stall= will not end it, because under sentinel = true no agent looks at it while it runs");
    if (record.gpu)
        record.explanation.push_back(fmt::format(
            "moved it to {} GPUs, since a job like it ran out of GPU memory on smaller ones", record.gpu.type));
    if (record.watched && !record.only_stops && !submission.has("requeue"))
        plan.added_options.emplace_back("--requeue");
}

void arrange_probe(Plan& plan, const Submission& submission, Haste haste) {
    if (!plan.config.measure) return;
    const std::string probe = probe_command(*plan.paths);
    const std::string obstacle =
        contains(probe, "\n") ? "the name of sfit's folder has a line break" : obstacle_to_probe(submission);
    if (!obstacle.empty()) return plan.warnings.push_back("it is not measured: " + obstacle);
    try {
        // A user's first job may start, or under --wait even end, before its record is written.
        if (haste != Haste::none) make_folder(plan.paths->folder);
    } catch (const Error& error) {
        return plan.warnings.push_back(fmt::format("it is not measured: {}", error.what()));
    }
    plan.probe = probe;
    plan.record.measured = true;
}

/// Under --quiet the agent finds a watched job by its comment.
void mark_comment(Plan& plan, const Submission& submission) {
    SubmissionRecord& record = plan.record;
    record.marks_changes = plan.config.marks_jobs;
    ChangeMark mark;
    for (const Resource resource : all_resources)
        if (record.changed(resource) || (resource == Resource::time && record.time_min > Seconds(0)))
            mark.request.set(resource, record.job.request[resource]);
    std::string comment = submission.get("comment");
    if (record.marks_changes && mark.request != Resources{}) comment = with_change_mark(comment, mark);
    if (record.watched && submission.command_line.find("quiet")) comment = marked_comment(comment, record.token);
    if (comment != submission.get("comment")) plan.added_options.push_back("--comment=" + comment);
}

void note_retries_under_way(Plan& plan, const Submission& submission) {
    SubmissionRecord& record = plan.record;
    std::map<std::string_view, Words> ids; // by what is to be said of them
    std::string shares_log;
    for (const RetryUnderWay& retry : retries_like(*plan.paths, record)) {
        const Sameness found = retry.tasks.empty() ? Sameness::other : sameness(retry.work, record.work);
        const bool is_withdrawn = found == Sameness::same && !retry.started;
        if (retry.log == log_key(record) && !is_withdrawn) shares_log = retry.job_id;
        if (found == Sameness::other) continue;
        Words& named =
            ids[is_withdrawn ? "it repeats job {0}, whose retry is withdrawn unless it has just started"
                : found == Sameness::same
                    ? "the retry of job {0} is doing the same work, and goes on unless you cancel it"
                : retry.started
                    ? "job {0} has the same command, and its retry goes on unless you cancel it"
                    : "job {0} has the same command, and its retry runs too unless you run `sfit forget {1}`"];
        for (const int task : retry.tasks) named.push_back(id_with_task(retry.job_id, task));
    }
    record.repeats_retry = !ids.empty() || !shares_log.empty();
    for (const auto& [text, jobs] : ids)
        record.explanation.push_back(
            fmt::format(fmt::runtime(text), join(id_expressions(jobs), ",").substr(0, 200), array_id(jobs[0])));
    if (shares_log.empty() || record.appends_to_log || submission.has("open-mode")) return;
    plan.added_options.emplace_back("--open-mode=append");
    record.appends_to_log = true;
    record.explanation.push_back(
        fmt::format("it appends to its log, which the retry of job {} writes too", shares_log));
}

/// The manager's retry may come before accounting has the failure.
Haste prepare_managed(Plan& plan, const Identity& identity, Haste haste) {
    plan.record.rule = plan.managed->rule;
    add_obstacle(plan.record, {Obstacle::managed, plan.managed->manager});
    const auto earlier = haste == Haste::submitting ? failed_try_of(*plan.paths, identity) : std::nullopt;
    if (!earlier) return haste;
    *plan.is_waiting = true;
    return await_end(*earlier) ? Haste::retrying : haste;
}

/// After an upgrade, the snapshot is made again from the history before any job goes in without it.
std::optional<Snapshot> current_snapshot(const Plan& plan) {
    try {
        return read_snapshot(plan.paths->snapshot());
    } catch (const OtherRelease&) {
        *plan.is_waiting = true;
        run({.arguments = {sfit_program(), "sync", "--snapshot"}, .timeout = grace_for_retry - Seconds(2)});
        return read_snapshot(plan.paths->snapshot());
    }
}

void fill_plan(Plan& plan, const Submission& submission, const Words& environment, Haste haste) {
    *plan.is_waiting = submission.has("array");
    const Identity identity =
        plan.managed ? identity_of(*plan.managed, submission) : identity_of(submission, environment, plan.paths);
    // The inputs of a large array may have used up the usual time.
    *plan.is_waiting = identity.groups.size() > 1;
    if (plan.managed) haste = prepare_managed(plan, identity, haste);
    const auto snapshot = std::make_shared<Snapshot>();
    plan.snapshot = snapshot;
    try {
        if (auto published = current_snapshot(plan)) *snapshot = std::move(*published);
        add_recent_ends(*snapshot, *plan.paths, identity, haste);
    } catch (const Error& error) {
        // Without a forecast the limits stay as they are, but an opted-in job can still be watched.
        plan.record.aside_reason = reason::bad_state;
        plan.warnings.emplace_back(error.what());
    }
    take_partition_settings(plan, submission, identity);
    if (plan.managed) {
        // A manager's job is only ever raised.
        plan.config.mode = std::min(plan.config.mode, Mode::protect);
        plan.config.caps.gpus.clear();
    }
    describe_job(plan, submission, environment, identity);
    find_exemptions(plan, submission, environment);
    adjust_limits(plan, submission, haste);
    if (haste == Haste::none || shows_notes(plan.config.notes)) warn_of_sure_failures(plan, submission);
    mark_comment(plan, submission);
    if (plan.managed) return;
    let_failures_go_first(plan, submission);
    arrange_resume(plan, submission, environment);
    arrange_retry(plan, submission);
    arrange_probe(plan, submission, haste);
    note_retries_under_way(plan, submission);
    arrange_as_child(plan, submission);
    if (!submission.wrapped() && (!plan.probe.empty() || !plan.guard.empty()))
        plan.script = script_with_launcher(plan.script.value_or(submission.script), plan.probe, plan.guard);
}

} // namespace

Plan complete_plan(Plan plan, const Submission& submission, const Words& environment, Haste haste) {
    plan.warnings.insert(plan.warnings.begin(), submission.header.warnings.begin(), submission.header.warnings.end());
    plan.time = submission.time;
    plan.memory = submission.memory;
    std::optional<StandAside> aside = plan.aside;
    try {
        if (!aside) aside = reason_to_stand_aside(submission);
        if (!aside) plan.managed = managed_job_of(load_managers(), submission, environment);
        if (plan.managed && (!plan.config.raises_managed_jobs || plan.managed->rule.empty()))
            aside = {reason::workflow_manager, plan.managed->manager + " manages this job"};
    } catch (const Error& error) {
        aside = {reason::bad_settings, error.what()};
    }
    if (aside) {
        plan = plan_to_stand_aside(std::move(plan), *aside, &submission);
        if (plan.managed && !plan.managed->rule.empty()) describe_managed_job(plan, submission);
        return plan;
    }
    StandAside failure;
    try {
        Plan filled = plan;
        fill_plan(filled, submission, environment, haste);
        return filled;
    } catch (const StandAside& reason) {
        failure = reason;
    } catch (const Error& error) {
        failure = {reason::bad_state, error.what()};
    } catch (const std::exception& error) {
        failure = {reason::fault, error.what()};
    }
    return plan_to_stand_aside(std::move(plan), failure, &submission);
}

Plan describe_submission(Plan plan, const Submission& submission, const Words& environment, const Site& site) {
    if (!plan.aside) plan.aside = reason_to_stand_aside(submission);
    if (const auto managed = plan.aside ? std::nullopt : managed_job_of(load_managers(), submission, environment))
        plan.aside = {reason::workflow_manager, managed->manager + " manages this job"};
    plan.snapshot = std::make_shared<Snapshot>(Snapshot{.site = site});
    const Identity identity = identity_of(submission, environment, plan.paths);
    take_partition_settings(plan, submission, identity);
    // The job has gone in as it was, so it is not to be moved to another GPU.
    const bool only_advises = std::exchange(plan.config.mode, Mode::advise) == Mode::advise;
    describe_job(plan, submission, environment, identity);
    find_exemptions(plan, submission, environment);
    plan.record.never_raised = {only_advises || plan.record.hints.resumes, only_advises};
    arrange_resume(plan, submission, environment);
    arrange_probe(plan, submission, Haste::none);
    plan.record.granted = plan.record.job.request;
    plan.record.marks_changes = plan.config.marks_jobs;
    return plan;
}

Plan plan_to_stand_aside(Plan plan, StandAside aside, const Submission* submission) {
    if (plan.config.disable) aside = {reason::disabled, "sfit is turned off"};
    SubmissionRecord& record = plan.record;
    record = {.token = record.token,
              .aside_reason = std::string(aside.reason),
              .job = {.identity = {.name = submission != nullptr ? submission->job_name() : ""},
                      .submitted = record.job.submitted},
              .opted_in = record.opted_in,
              .obstacles = record.obstacles,
              .only_stops = record.only_stops};
    add_obstacle(record, {Obstacle::stood_aside, aside.detail});
    drop_changes(plan);
    plan.aside = std::move(aside);
    return plan;
}

void drop_adjustments(Plan& plan, std::string_view why, std::string explanation) {
    leave_unchanged(plan.record);
    if (holds(plan.added_options, "--open-mode=append")) plan.record.appends_to_log = false;
    plan.record.aside_reason = why;
    plan.record.explanation = {std::move(explanation)};
    drop_changes(plan);
}

bool drop_new_limits(Plan& plan) {
    SubmissionRecord& record = plan.record;
    Words& options = plan.added_options;
    const auto is_limit = [](const std::string& option) {
        return option.starts_with("--mem") || option.starts_with("--time");
    };
    const bool keeps_order = !plan.guard.empty() || std::ranges::any_of(options, [](const std::string& option) {
        return option.starts_with("--dependency=");
    });
    Words limits;
    std::ranges::copy_if(options, std::back_inserter(limits), is_limit);
    if (!keeps_order || limits.empty()) return false;
    std::erase_if(options, [&](const std::string& option) {
        return is_limit(option) || option == wait_for_update ||
               (option.starts_with("--comment=") && mark_in(option).empty());
    });
    plan.update.reset();
    plan.task_limits.clear();
    record.granted = record.job.request;
    record.cut = false;
    record.time_min = Seconds(0);
    record.aside_reason = reason::refused;
    record.explanation = {"Slurm refused " + join(limits, " ") + ", so the job keeps its limits"};
    return true;
}

void note_submitted(Plan& plan, const std::string& job_id, const std::string& cluster) {
    SubmissionRecord& record = plan.record;
    // From there on, an id has its cluster's number in its highest bits.
    constexpr std::int64_t first_federated_id = 1 << 26;
    if (record.watched && cluster.empty() && parse_integer(job_id) >= first_federated_id)
        plan.warnings.emplace_back("it will not be retried if another cluster of the federation runs it");
    record.job_id = (plan.aside && record.rule.empty()) || !cluster.empty() ? job_id + ";" + cluster : job_id;
    const auto is_mark = [](const std::string& option) {
        return option.starts_with("--comment=") && !mark_in(option).empty();
    };
    if (plan.aside) {
        // A record without a directory is only counted.
        if (record.opted_in && record.directory.empty()) record.directory = "/";
    } else if (!cluster.empty()) {
        leave_unchanged(record);
        record.aside_reason = reason::other_cluster;
        add_obstacle(record, {Obstacle::other_cluster, printable(cluster)});
    } else if (job_id.empty() && std::ranges::none_of(plan.added_options, is_mark)) {
        add_obstacle(record, {Obstacle::no_job_id});
    }
}

} // namespace sfit
