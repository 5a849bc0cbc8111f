#include "wrapper/plan.hpp"

#include "common/os/error.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/dependencies.hpp"
#include "wrapper/identity.hpp"
#include "wrapper/notes.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// A bad setting leaves the good ones in force, so that the note about it is shown as the user chose.
void load_settings(Plan& plan, const Header& header) {
    const auto attempt = [&](const auto& step) {
        try {
            step();
        } catch (const Error& error) {
            if (!plan.aside) plan.aside = {reason::bad_settings, error.what()};
        }
    };
    attempt([&] { plan.config = load_config_files(); });
    for (const auto& directive : header.sfit_words) {
        attempt([&] {
            try {
                apply_directive(plan.config, directive.word);
            } catch (const Error& error) {
                throw Error("line {}: #SFIT {}", directive.line, error.what());
            }
        });
    }
    attempt([&] { apply_environment(plan.config); });
    if (plan.config.disable) {
        plan.aside = {reason::disabled, "sfit is turned off"};
        return;
    }
    try {
        plan.paths = state_paths(plan.config);
    } catch (const Error& error) {
        if (!plan.aside) plan.aside = {reason::bad_state, error.what()};
    }
}

void describe_job(Plan& plan, const Submission& submission, const Words& environment) {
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
    job = {.identity = identity_of(submission, environment),
           .partition = partitions.empty() ? record.placement.partitions : partitions[0]->name,
           .cpus = record.placement.cpus,
           .array_size = static_cast<int>(tasks->size()),
           .request = {submission.time.value_or(default_time(site, record.placement).value_or(Seconds(0))),
                       memory ? memory->size * record.placement.units(memory->form) : Mebibytes{}},
           .submitted = job.submitted,
           .unstated = {!submission.time, !submission.memory}};
    for (const Resource resource : all_resources)
        if (job.unstated[resource])
            job.request.set(resource,
                            unstated_limit(site, plan.snapshot->history, job, resource, job.request[resource]));
}

void find_exemptions(Plan& plan, const Submission& submission, const Words& environment) {
    SubmissionRecord& record = plan.record;
    const Placement& placement = record.placement;
    const int nodes = std::max(1, placement.nodes);
    plan.exemptions = exemptions_of(submission, environment, placement.cpus / nodes, record.job.request.memory / nodes);
    const auto partitions = partitions_of(plan.snapshot->site, placement);
    if (placement.exclusive ||
        std::ranges::any_of(partitions, [](const Partition* partition) { return partition->whole_nodes; })) {
        // A size that it states is still its limit, and a smaller one would free nothing.
        (submission.memory ? plan.exemptions.no_cut : plan.exemptions.no_change).memory = "it gets whole nodes";
        record.placement.exclusive = true;
    }
    for (const Resource resource : all_resources) record.fixed[resource] = !plan.exemptions.no_change[resource].empty();
    record.watched = plan.config.retry && plan.exemptions.no_retry.empty();
}

void adjust_limits(Plan& plan) {
    SubmissionRecord& record = plan.record;
    const auto& [model, history, site] = *plan.snapshot;
    const Job& job = record.job;
    const SizingRules rules{
        .mode = plan.config.mode,
        .kill_budget = plan.config.kill_budget,
        .max_boost = plan.config.caps.boost,
        .bounds = bounds_at_submission(site, history, job, record.demand(job.request), plan.exemptions, record.watched),
        .cuts_in_flight = plan.config.mode == Mode::fit ? cuts_in_flight(*plan.paths, job.identity) : 0};
    plan.sizing = size_job(model, history, job, rules);
    record.granted = plan.sizing.limits;
    record.cut = plan.sizing.cut;
    if (record.granted.memory != record.job.request.memory) {
        plan.memory = {record.memory_form, record.granted.memory / record.placement.units(record.memory_form)};
        plan.added_options.push_back(
            fmt::format("--{}={}", option_name(record.memory_form), format_memory_option(plan.memory->size)));
    }
    if (record.granted.time != record.job.request.time) {
        plan.time = record.granted.time;
        plan.added_options.push_back("--time=" + format_duration(record.granted.time));
    }
    record.explanation = explain_sizing(plan.sizing, record);
    for (auto& advice : advice_on(plan.sizing, record.job)) plan.warnings.push_back(std::move(advice));
}

/// Only an administrator may raise a priority, so it is the other jobs that step back.
void let_failures_go_first(Plan& plan, const Submission& submission) {
    const Config& config = plan.config;
    if (!config.fail_first || config.mode == Mode::advise || submission.has("nice") || submission.has("priority") ||
        plan.snapshot->history.jobs().empty())
        return;
    const Chances& chances = plan.sizing.predictions.outcome.chances;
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
                plan.warnings.push_back(
                    fmt::format("{} cannot travel: it is outside the job's directory", printable(pattern)));
}

void arrange_retry(Plan& plan, const Submission& submission) {
    check_migration(plan);
    if (!plan.config.retry) return;
    if (!plan.record.watched) {
        plan.record.explanation.push_back("it will not be retried, because " + plan.exemptions.no_retry);
        return;
    }
    if (!submission.has("requeue")) plan.added_options.emplace_back("--requeue");
    if (submission.command_line.find("quiet"))
        plan.added_options.push_back("--comment=" + marked_comment(submission.get("comment"), plan.record.token));
}

void fill_plan(Plan& plan, const Submission& submission, const Words& environment) {
    try {
        plan.snapshot = std::make_shared<const Snapshot>(read_snapshot(plan.paths->snapshot()).value_or(Snapshot{}));
    } catch (const Error& error) {
        // Without a forecast the limits stay as they are, but an opted-in job can still be watched.
        plan.snapshot = std::make_shared<const Snapshot>();
        plan.record.aside_reason = reason::bad_state;
        plan.warnings.emplace_back(error.what());
    }
    describe_job(plan, submission, environment);
    find_exemptions(plan, submission, environment);
    adjust_limits(plan);
    let_failures_go_first(plan, submission);
    arrange_retry(plan, submission);
    const ChildOptions child = options_for_child(submission, *plan.paths);
    plan.added_options.insert(plan.added_options.end(), child.options.begin(), child.options.end());
    if (!child.warning.empty()) plan.warnings.push_back(child.warning);
    plan.record.if_never_satisfied = child.if_never_satisfied;
}

Plan blank_plan(const Header& header) {
    Plan plan{.warnings = header.warnings};
    plan.record.token = random_token();
    plan.record.job.submitted = now();
    load_settings(plan, header);
    return plan;
}

} // namespace

Plan make_plan(const Submission& submission, const Words& environment) {
    Plan plan = blank_plan(submission.header);
    plan.time = submission.time;
    plan.memory = submission.memory;
    try {
        if (!plan.aside) plan.aside = reason_to_stand_aside(submission, environment);
    } catch (const Error& error) {
        plan.aside = {reason::bad_settings, error.what()};
    }
    if (plan.aside) return plan;
    try {
        Plan filled = plan;
        fill_plan(filled, submission, environment);
        return filled;
    } catch (const StandAside& aside) {
        plan.aside = aside;
    } catch (const Error& error) {
        plan.aside = {reason::bad_state, error.what()};
    } catch (const std::exception& error) {
        plan.aside = {reason::fault, error.what()};
    }
    return plan;
}

Plan plan_to_stand_aside(StandAside aside) {
    Plan plan = blank_plan({});
    if (!plan.config.disable) plan.aside = std::move(aside);
    return plan;
}

} // namespace sfit
