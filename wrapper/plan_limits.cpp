#include "wrapper/plan_limits.hpp"

#include "common/state/retries.hpp"
#include "wrapper/notes.hpp"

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

} // namespace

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

} // namespace sfit
