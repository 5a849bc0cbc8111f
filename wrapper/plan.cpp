#include "wrapper/plan.hpp"

#include "common/config/config_keys.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "common/state/retries.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/eligibility.hpp"
#include "wrapper/dependencies.hpp"
#include "wrapper/identity.hpp"
#include "wrapper/notes.hpp"
#include "wrapper/probe_launch.hpp"
#include "wrapper/script_habits.hpp"
#include "wrapper/sure_failures.hpp"

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

/// A bad setting leaves the good ones in force, so that the note about it is shown as the user chose.
void load_settings(Plan& plan, const SfitLines& lines, bool from_files) {
    const auto attempt = [&](const auto& step) {
        try {
            step();
        } catch (const Error& error) {
            if (!plan.aside) plan.aside = {reason::bad_settings, error.what()};
        }
    };
    if (from_files) attempt([&] { plan.config = load_config_files(); });
    for (const auto& directive : lines.words) {
        attempt([&] {
            try {
                apply_directive(plan.config, directive.word);
            } catch (const Error& error) {
                throw Error("line {}: #SFIT {}", directive.line, error.what());
            }
        });
    }
    attempt([&] { apply_environment(plan.config); });
    // That stops at the first mistake.
    for (const Setting& setting : settings())
        if (plan.aside && setting.variable != nullptr && !variable_or_empty(setting.variable).empty())
            attempt(
                [&] { apply_setting(plan.config, setting, variable_or_empty(setting.variable), setting.variable); });
    if (plan.config.disable) plan.aside = {reason::disabled, "sfit is turned off"};
}

Plan plan_from_settings(const SfitLines& lines, bool from_files) {
    Plan plan{.warnings = lines.warnings};
    SubmissionRecord& record = plan.record;
    record.token = random_token();
    record.job.submitted = now();
    load_settings(plan, lines, from_files);
    record.opted_in = plan.config.retry || lines.misspells_retry;
    for (const auto& [key, note] : plan.config.overruled) {
        if (key == "retry" && !plan.config.retry) {
            record.opted_in = true;
            record.obstacles.push_back({Obstacle::line_ignored, note});
        } else {
            plan.warnings.push_back(note);
        }
    }
    if (!record.opted_in && !lines.ignored_opt_in.empty()) {
        record.opted_in = true;
        record.obstacles.push_back({Obstacle::line_ignored, lines.ignored_opt_in});
        std::erase(plan.warnings, lines.ignored_opt_in);
    }
    return plan;
}

void add_obstacle(SubmissionRecord& record, Obstacle obstacle) {
    if (record.opted_in) record.obstacles.push_back(std::move(obstacle));
    record.watched = eligibility_of(record).retried();
}

void leave_unchanged(SubmissionRecord& record) {
    record.granted = record.job.request;
    record.cut = false;
    record.measured = false;
    record.gpu = {};
    record.time_min = Seconds(0);
    record.if_never_satisfied = IfNeverSatisfied::leave;
}

/// A command line of more than a few pages is not worth its room in the history.
std::optional<SbatchCall> call_of(const Submission& submission) {
    constexpr size_t longest = 16 << 10;
    const Words& arguments = submission.command_line.arguments;
    if (join(arguments, " ").size() > longest) return std::nullopt;
    return SbatchCall{arguments, current_directory(), fingerprint(submission.script)};
}

/// Starts the job on the type of GPU that its like have had to move to.
void choose_gpu(Plan& plan, const Identity& identity) {
    SubmissionRecord& record = plan.record;
    const NodeChoice& choice = record.node_choice;
    if (record.caps.gpus.empty() || record.placement.gpus == 0) return;
    record.gpu_key = fingerprint(fmt::format("{} {} {} {} {} {} {}", identity.application, record.placement.partitions,
                                             record.placement.account, join(choice.gres, " "), choice.constraint,
                                             join(record.caps.gpus, ","), join(record.caps.partitions, ",")));
    if (plan.config.mode == Mode::advise) return;
    record.gpu = read_gpu_move(*plan.paths, record.gpu_key);
    plan.added_options.insert(plan.added_options.end(), record.gpu.options.begin(), record.gpu.options.end());
    if (record.gpu.partition.empty()) return;
    record.placement.partitions = record.gpu.partition;
    plan.added_options.push_back("--partition=" + record.gpu.partition);
}

void describe_job(Plan& plan, const Submission& submission, const Words& environment, const Identity& identity) {
    const Site& site = plan.snapshot->site;
    SubmissionRecord& record = plan.record;
    record.placement = placement_of(submission);
    record.array = submission.get("array");
    record.dependency = submission.get("dependency");
    record.caps = plan.config.caps;
    record.migration = plan.config.migration;
    record.directory = working_directory(submission);
    record.output_pattern = submission.get("output");
    record.error_pattern = submission.get("error");
    record.appends_to_log = lower_case(submission.get("open-mode")).starts_with('a');
    record.directory_unseen = is_directory_unseen(submission);
    record.hints = hints_of(submission);
    record.hints.resumes = plan.config.resumes;
    record.hints.retry_on = plan.config.retry_on;
    record.hints.uses_gpus = record.placement.gpus > 0;
    record.resume = plan.config.resume;
    record.call = call_of(submission);
    if (record.opted_in) {
        record.node_choice = node_choice_of(submission);
        choose_gpu(plan, identity);
    }
    record.command = command_of(submission, environment);
    record.expedited = lower_case(submission.get("requeue")).starts_with("exped");

    record.scales_with_cpus =
        submission.cpus_per_task.value_or(1) == record.placement.cpus && record.placement.gpus == 0 &&
        !submission.has("exclusive") &&
        (contains(submission.script, "SLURM_CPUS_PER_TASK") || contains(submission.script, "SLURM_CPUS_ON_NODE"));

    const auto tasks = submission.has("array") ? parse_task_set(record.array) : std::vector<int>{0};
    if (!tasks) throw StandAside{reason::invalid, fmt::format("--array={} is not valid", printable(record.array))};
    const auto partitions = partitions_of(site, record.placement);
    const auto memory = submission.memory ? submission.memory : default_memory(site, record.placement);
    if (memory) record.memory_form = memory->form;
    Job& job = record.job;
    job = {.identity = identity,
           .partition = partitions.empty() ? record.placement.partitions : partitions[0]->name,
           .cpus = record.placement.cpus,
           .array_size = static_cast<int>(tasks->size()),
           .request = {submission.time.value_or(default_time(site, record.placement).value_or(Seconds(0))),
                       memory ? memory->size * record.placement.units(memory->form) : Mebibytes{}},
           .submitted = job.submitted,
           .unstated = {!submission.time, !submission.memory}};
    for (const Resource resource : all_resources)
        if (job.unstated[resource])
            job.request.set(resource, unstated_limit(site, plan.snapshot->history, record.job_to_size(), resource,
                                                     job.request[resource]));
}

void find_exemptions(Plan& plan, const Submission& submission, const Words& environment) {
    SubmissionRecord& record = plan.record;
    const Placement& placement = record.placement;
    const int nodes = std::max(1, placement.nodes);
    plan.exemptions = exemptions_of(submission, environment, placement.cpus / nodes, record.job.request.memory / nodes);
    for (Obstacle& obstacle : obstacles_in(submission, record.hints.resumes))
        record.obstacles.push_back(std::move(obstacle));
    // Nextflow asks for a warning signal for every job, and none runs to its limit by design.
    if (plan.managed) plan.exemptions.no_change.time.clear();
    if (record.hints.resumes) plan.exemptions.no_change.time = "it resumes from its own checkpoint";
    const auto partitions = partitions_of(plan.snapshot->site, placement);
    if (placement.exclusive ||
        std::ranges::any_of(partitions, [](const Partition* partition) { return partition->whole_nodes; })) {
        // A size that it states is still its limit, and a smaller one would free nothing.
        plan.exemptions.no_cut.memory = "it gets whole nodes";
        if (!submission.memory) record.obstacles.push_back({Obstacle::whole_nodes});
        record.placement.exclusive = true;
    }
    if (!plan.config.hard_time_cuts && !plan.snapshot->site.honours_time_min)
        plan.exemptions.no_cut.time =
            "this Slurm would give a job no more than its --time-min, and hard_time_cuts is off";
    const Eligibility eligibility = eligibility_of(record);
    for (const Resource resource : all_resources) {
        record.fixed[resource] = !eligibility.fixed[resource].empty();
        if (record.fixed[resource]) plan.exemptions.no_change[resource] = eligibility.fixed[resource];
    }
    record.watched = eligibility.retried();
    if (!record.opted_in) record.obstacles.clear();
}

/// Slurm then shortens the job only if that lets it start sooner.
void offer_time_cut(Plan& plan) {
    SubmissionRecord& record = plan.record;
    const Seconds request = record.job.request.time;
    record.time_min = std::exchange(record.granted.time, request);
    plan.added_options.push_back("--time-min=" + format_duration(record.time_min));
    Sizing sent = plan.sizing;
    sent.choices.time.limit = sent.choices.time.advised = record.granted[Resource::time];
    record.explanation = explain_sizing(sent, record);
    record.explanation.push_back(
        fmt::format("offered to run in as little as {} if that starts it sooner (--time-min); its limit stays {}",
                    format_time(record.time_min), format_time(request)));
}

void adjust_limits(Plan& plan) {
    SubmissionRecord& record = plan.record;
    const auto& [model, history, site] = *plan.snapshot;
    const Job job = record.job_to_size();
    record.family = history.family_of(job.identity);
    for (const Resource resource : all_resources)
        record.never_raised[resource] = plan.config.mode == Mode::advise ||
                                        !plan.exemptions.no_change[resource].empty() ||
                                        !plan.exemptions.no_raise[resource].empty();
    SizingRules rules{
        .mode = plan.config.mode,
        .kill_budget = plan.config.kill_budget,
        .max_boost = plan.config.caps.boost,
        .bounds = bounds_at_submission(site, history, job, record.demand(job.request), plan.exemptions, record.watched),
        .cuts_in_flight = plan.config.mode == Mode::fit ? cuts_in_flight(*plan.paths, record.family) : 0,
        .watched = record.watched};
    record.caps.apply_to(rules.bounds, job.request, record.placement.nodes);
    plan.sizing = size_job(model, history, job, rules);
    record.granted = plan.sizing.limits;
    record.cut = plan.sizing.cut;
    if (record.granted.memory != record.job.request.memory) {
        plan.memory = {record.memory_form, record.granted.memory / record.placement.units(record.memory_form)};
        plan.added_options.push_back(
            fmt::format("--{}={}", option_name(record.memory_form), format_memory_option(plan.memory->size)));
    }
    record.explanation = explain_sizing(plan.sizing, record);
    if (record.granted.time < record.job.request.time && !plan.config.hard_time_cuts) {
        offer_time_cut(plan);
    } else if (record.granted.time != record.job.request.time) {
        plan.time = record.granted.time;
        plan.added_options.push_back("--time=" + format_duration(record.granted.time));
    }
    for (auto& advice : advice_on(plan.sizing, record.job)) plan.warnings.push_back(std::move(advice));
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
    if (!record.hints.resumes && (!record.resume.progress.empty() || record.resume.total_time > Seconds(0)))
        plan.warnings.emplace_back("progress= and total_time= count only beside `#SFIT resume`");
    if (record.gpu)
        record.explanation.push_back(fmt::format(
            "moved it to {} GPUs, since a job like it ran out of GPU memory on smaller ones", record.gpu.type));
    if (!record.watched) return;
    if (record.hints.resumes && !submission.has("open-mode")) {
        plan.added_options.emplace_back("--open-mode=append");
        record.appends_to_log = true;
    }
    if (!submission.has("requeue")) plan.added_options.emplace_back("--requeue");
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

void note_repeated_retries(Plan& plan) {
    std::map<bool, Words> ids; // by whether the retry has started
    for (const RetryUnderWay& retry : retries_repeated_by(*plan.paths, plan.record))
        for (const int task : retry.tasks)
            ids[retry.started].push_back(task < 0 ? retry.job_id : fmt::format("{}_{}", retry.job_id, task));
    plan.record.repeats_retry = !ids.empty();
    for (const auto& [started, jobs] : ids)
        plan.record.explanation.push_back(fmt::format(
            fmt::runtime(started ? "the retry of job {} is doing the same work, and goes on unless you cancel it"
                                 : "it repeats job {}, whose retry is withdrawn unless it has just started"),
            join(id_expressions(jobs), ",").substr(0, 200)));
}

/// A manager's job is only ever raised. The manager's retry may come before accounting has the failure.
Haste prepare_managed(Plan& plan, const Identity& identity, Haste haste) {
    plan.config.mode = std::min(plan.config.mode, Mode::protect);
    plan.config.caps.gpus.clear();
    plan.record.rule = plan.managed->rule;
    add_obstacle(plan.record, {Obstacle::managed, plan.managed->manager});
    const auto earlier = haste == Haste::submitting ? earlier_try_of(*plan.paths, identity) : std::nullopt;
    if (!earlier) return haste;
    *plan.is_waiting = true;
    return await_end(*earlier) ? Haste::retrying : haste;
}

void fill_plan(Plan& plan, const Submission& submission, const Words& environment, Haste haste) {
    const Identity identity =
        plan.managed ? identity_of(*plan.managed, submission) : identity_of(submission, environment);
    if (plan.managed) haste = prepare_managed(plan, identity, haste);
    const auto snapshot = std::make_shared<Snapshot>();
    plan.snapshot = snapshot;
    try {
        if (auto published = read_snapshot(plan.paths->snapshot())) *snapshot = std::move(*published);
        add_recent_ends(*snapshot, *plan.paths, identity, haste);
    } catch (const Error& error) {
        // Without a forecast the limits stay as they are, but an opted-in job can still be watched.
        plan.record.aside_reason = reason::bad_state;
        plan.warnings.emplace_back(error.what());
    }
    describe_job(plan, submission, environment, identity);
    find_exemptions(plan, submission, environment);
    adjust_limits(plan);
    if (haste == Haste::none || shows_notes(plan.config.notes))
        for (std::string& warning : sure_failures(submission, plan.record, snapshot->site))
            plan.warnings.push_back(std::move(warning));
    mark_comment(plan, submission);
    if (plan.managed) return;
    let_failures_go_first(plan, submission);
    arrange_retry(plan, submission);
    arrange_probe(plan, submission, haste);
    note_repeated_retries(plan);
    const ChildOptions child = options_for_child(submission, *plan.paths);
    plan.added_options.insert(plan.added_options.end(), child.options.begin(), child.options.end());
    if (!child.change.empty()) plan.record.explanation.push_back(child.change);
    if (!child.warning.empty()) plan.warnings.push_back(child.warning);
    plan.record.if_never_satisfied = child.if_never_satisfied;
}

} // namespace

Plan start_plan(const SfitLines& lines) {
    Plan plan = plan_from_settings(lines, true);
    try {
        if (!plan.config.disable) plan.paths = state_paths(plan.config);
    } catch (const Error& error) {
        if (!plan.aside) plan.aside = {reason::bad_state, error.what()};
    }
    return plan;
}

Plan start_plan_without_files(const SfitLines& lines) { return plan_from_settings(lines, false); }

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
    if (aside) return plan_to_stand_aside(std::move(plan), *aside, &submission);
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

Plan plan_to_stand_aside(Plan plan, StandAside aside, const Submission* submission) {
    if (plan.config.disable) aside = {reason::disabled, "sfit is turned off"};
    SubmissionRecord& record = plan.record;
    record = {.token = record.token,
              .aside_reason = std::string(aside.reason),
              .job = {.identity = {.name = submission != nullptr ? submission->job_name() : ""},
                      .submitted = record.job.submitted},
              .opted_in = record.opted_in,
              .obstacles = record.obstacles};
    add_obstacle(record, {Obstacle::stood_aside, aside.detail});
    plan.added_options.clear();
    plan.probe.clear();
    plan.aside = std::move(aside);
    return plan;
}

void drop_adjustments(Plan& plan, std::string_view why, std::string explanation) {
    leave_unchanged(plan.record);
    if (holds(plan.added_options, "--open-mode=append")) plan.record.appends_to_log = false;
    plan.record.aside_reason = why;
    plan.record.explanation = {std::move(explanation)};
    plan.added_options.clear();
    plan.probe.clear();
}

void note_submitted(Plan& plan, const std::string& job_id, const std::string& cluster) {
    SubmissionRecord& record = plan.record;
    record.job_id = plan.aside || !cluster.empty() ? job_id + ";" + cluster : job_id;
    const auto is_mark = [](const std::string& option) {
        return option.starts_with("--comment=") && !mark_in(option).empty();
    };
    if (plan.aside) {
        // A record without a directory is only counted.
        if (record.opted_in) record.directory = "/";
    } else if (!cluster.empty()) {
        leave_unchanged(record);
        record.aside_reason = reason::other_cluster;
        add_obstacle(record, {Obstacle::other_cluster, printable(cluster)});
    } else if (job_id.empty() && std::ranges::none_of(plan.added_options, is_mark)) {
        add_obstacle(record, {Obstacle::no_job_id});
    }
}

} // namespace sfit
