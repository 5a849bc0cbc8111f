#include "wrapper/plan/steps.hpp"

#include "common/state/site_trials.hpp"
#include "common/state/spool.hpp"
#include "wrapper/plan/notes.hpp"

#include <utility>

namespace sfit {
namespace {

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

Updates updates_for(const Plan& plan, const Submission& submission) {
    if (plan.snapshot->site.refuses_updates_until > plan.record.job.submitted) return Updates::refused;
    const Updates updates = read_updates(*plan.paths);
    // The trial takes the job's id.
    return updates == Updates::untried && submission.has("quiet") ? Updates::refused : updates;
}

/// Notes the limits of the array's groups, if some are below its own.
void plan_task_limits(Plan& plan) {
    const SubmissionRecord& record = plan.record;
    plan.task_limits = plan.sizing.task_limits;
    for (Resources& own : plan.task_limits) {
        if (!plan.config.hard_time_cuts) own.time = std::max(own.time, record.job.request.time);
        if (record.memory_form == MemoryForm::per_gpu) own.memory = record.granted.memory;
    }
    if (std::ranges::count(plan.task_limits, record.granted) == std::ssize(plan.task_limits)) plan.task_limits.clear();
}

/// Sizes the job again, within what is known to start, where a change could not be undone. Returns whether it is yet to
/// be tried if one can.
bool keep_undoable(Plan& plan, const Submission& submission, SizingRules& rules) {
    const SubmissionRecord& record = plan.record;
    const auto& [model, history, site] = *plan.snapshot;
    if (plan.sizing.limits == record.job.request || !may_block_changes(site)) return false;
    const Updates updates = updates_for(plan, submission);
    // scontrol cannot change --mem-per-gpu.
    const PerResource<bool> is_final{updates == Updates::refused,
                                     updates == Updates::refused || record.memory_form == MemoryForm::per_gpu};
    if (is_final.memory) {
        keep_to_started(rules.bounds, is_final, record.job.request, read_started(*plan.paths, record), site);
        plan.sizing = size_job(model, history, record.job_to_size(), rules);
    }
    return updates == Updates::untried;
}

/// Sizes the job again, beside the raises that are in flight. It holds its stake before it reads the others, so that
/// parallel submissions cannot all count on the same room.
void keep_within_budget(Plan& plan, SizingRules& rules, Haste haste) {
    if (!plan.sizing.stake) return;
    const auto hold = [&] {
        if (haste != Haste::none) hold_stake(*plan.paths, plan.record, plan.sizing.stake);
    };
    hold();
    rules.in_flight = other_stakes(*plan.paths, plan.record);
    if (!rules.in_flight) return;
    plan.sizing = size_job(plan.snapshot->model, plan.snapshot->history, plan.record.job_to_size(), rules);
    hold();
}

} // namespace

void adjust_limits(Plan& plan, const Submission& submission, Haste haste) {
    SubmissionRecord& record = plan.record;
    const auto& [model, history, site] = *plan.snapshot;
    const Job job = record.job_to_size();
    record.family = history.family_of(job.identity);
    for (const Resource resource : all_resources)
        record.never_raised[resource] = plan.config.mode == Mode::advise ||
                                        !plan.exemptions.no_change[resource].empty() ||
                                        !plan.exemptions.no_raise[resource].empty();
    SizingRules rules{.mode = plan.config.mode,
                      .kill_budget = plan.config.kill_budget,
                      .max_boost = plan.config.caps.boost,
                      .bounds = bounds_at_submission(site, history, job, record.demand(job.request), plan.exemptions),
                      .cuts_in_flight = plan.config.mode == Mode::fit ? cuts_in_flight(*plan.paths, record.family) : 0,
                      .watched = record.watched,
                      .raise_budget = plan.config.raise_budget,
                      .longest = longest_limit(site),
                      .has_classes = !job.identity.groups.empty() && !submission.has("quiet") &&
                                     updates_for(plan, submission) != Updates::refused};
    record.caps.apply_to(rules.bounds, job.request, record.placement.nodes);
    plan.sizing = size_job(model, history, job, rules);
    const bool in_queue = keep_undoable(plan, submission, rules);
    keep_within_budget(plan, rules, haste);
    JobUpdate update;
    record.granted = plan.sizing.limits;
    record.cut = plan.sizing.cut;
    if (record.granted.memory != record.job.request.memory) {
        plan.memory = {record.memory_form, record.granted.memory / record.placement.units(record.memory_form)};
        if (in_queue && record.memory_form != MemoryForm::per_gpu)
            update.memory = record.memory_option(record.granted);
        else
            plan.added_options.push_back(
                fmt::format("--{}={}", option_name(record.memory_form), format_memory_option(plan.memory->size)));
    }
    record.explanation = explain_sizing(plan.sizing, record);
    if (record.granted.time < record.job.request.time && !plan.config.hard_time_cuts) {
        offer_time_cut(plan);
    } else if (record.granted.time != record.job.request.time) {
        plan.time = record.granted.time;
        if (in_queue)
            update.time = record.granted.time;
        else
            plan.added_options.push_back("--time=" + format_duration(record.granted.time));
    }
    if (!update.empty()) plan.update = update;
    plan_task_limits(plan);
    if ((plan.update || !plan.task_limits.empty()) && !submission.has("begin"))
        plan.added_options.emplace_back(wait_for_update);
    plan.advice_once = advice_on_resuming(plan.sizing, record);
    for (auto& advice : advice_on(plan.sizing, record.job)) plan.warnings.push_back(std::move(advice));
}

} // namespace sfit
