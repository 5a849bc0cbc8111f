#include "agent/commands/commands.hpp"
#include "agent/output/console.hpp"
#include "agent/words/reasons.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/eligibility.hpp"
#include "wrapper/plan/notes.hpp"
#include "wrapper/plan/plan.hpp"
#include "wrapper/sbatch/script_source.hpp"

namespace sfit {
namespace {

constexpr size_t jobs_shown = 3;

Json fields_json(const Submission& submission, std::optional<Seconds> time, std::optional<MemoryLimit> memory) {
    const auto size_in = [&](MemoryForm form) {
        return memory && memory->form == form ? Json(std::llround(memory->size.count)) : Json();
    };
    const auto text = [&](std::string_view option) {
        return submission.has(option) ? Json(submission.get(option)) : Json();
    };
    return {{"time_minutes", time ? Json(std::chrono::ceil<Minutes>(*time).count()) : Json()},
            {"mem_per_node_mb", size_in(MemoryForm::per_node)},
            {"mem_per_cpu_mb", size_in(MemoryForm::per_cpu)},
            {"cpus_per_task", or_null(submission.cpus_per_task)},
            {"job_name", text("job-name")},
            {"array", text("array")}};
}

Json forecast_json(const Plan& plan, Resource resource) {
    const Choice& choice = plan.sizing.choices[resource];
    if (!choice.forecast) return {};
    const Forecast& forecast = *choice.forecast;
    Json similar = Json::array();
    for (const auto& [past, weight] : forecast.heaviest(jobs_shown))
        similar.push_back({{"job_id", past->id}, {"name", past->job.identity.name}, {"weight", weight}});
    return {{"requested", forecast.request},
            {"chosen", choice.limit},
            {"p05", forecast.quantile(0.05)},
            {"p50", forecast.quantile(0.5)},
            {"p95", forecast.quantile(0.95)},
            {"risk_at_requested", forecast.chance_above(forecast.request)},
            {"risk_at_chosen", forecast.chance_above(choice.limit)},
            {"upper_bound", forecast.rests_on_upper_bounds(resource)},
            {"parameter", choice.parameter.empty() ? Json() : Json(choice.parameter)},
            {"similar_jobs", similar}};
}

/// The tasks of each class of an array, the smallest first. Empty if all get the same limits.
std::map<std::pair<Mebibytes, Seconds>, std::vector<int>> classes_of(const Plan& plan) {
    std::map<std::pair<Mebibytes, Seconds>, std::vector<int>> classes;
    for (size_t group = 0; group < plan.task_limits.size(); ++group) {
        std::vector<int>& tasks = classes[{plan.task_limits[group].memory, plan.task_limits[group].time}];
        std::ranges::copy(plan.record.job.identity.groups[group].tasks, std::back_inserter(tasks));
        std::ranges::sort(tasks);
    }
    return classes;
}

Json classes_json(const Plan& plan) {
    Json classes = Json::array();
    for (const auto& [limits, tasks] : classes_of(plan))
        classes.push_back({{"tasks", format_task_set(tasks)},
                           {"time_seconds", limits.second.count()},
                           {"memory_mb", std::llround(limits.first.count)}});
    return classes;
}

constexpr std::array all_outcomes{JobOutcome::completes, JobOutcome::out_of_memory, JobOutcome::timeout,
                                  JobOutcome::other_failure};

bool has_forecast(const Plan& plan) { return !plan.aside && !plan.snapshot->history.jobs().empty(); }

Json outcome_json(const Plan& plan) {
    if (!has_forecast(plan)) return {};
    const OutcomeForecast& forecast = plan.sizing.outcome;
    Json json{{"model", name_of(forecast.answered_by)}};
    for (const JobOutcome outcome : all_outcomes) json[std::string(name_of(outcome))] = forecast[outcome];
    return json;
}

Words notes_of(const Plan& plan) {
    Words notes = plan.record.explanation;
    if (!plan.task_limits.empty()) notes.push_back(explain_classes(plan.sizing, plan.record, plan.task_limits));
    for (std::string& note : eligibility_of(plan.record).notes()) notes.push_back(std::move(note));
    if (!plan.advice_once.empty()) notes.push_back(plan.advice_once);
    return notes;
}

Json plan_json(const std::optional<Submission>& submission, const Plan& plan) {
    return {{"stated", submission ? fields_json(*submission, submission->time, submission->memory) : Json()},
            {"adjusted", submission ? fields_json(*submission, plan.time, plan.memory) : Json()},
            {"mode", name_of(plan.config.mode)},
            {"retry", plan.record.watched},
            {"measure", plan.record.measured},
            {"no_retry", denial_json(plan.record)},
            {"stand_aside", plan.aside ? Json{{"reason", plan.aside->reason}, {"detail", plan.aside->detail}} : Json()},
            {"added_options", plan.added_options},
            {"input_bytes", plan.record.job.identity.input_bytes > 0
                                ? Json(std::llround(plan.record.job.identity.input_bytes))
                                : Json()},
            {"classes", classes_json(plan)},
            {"notes", notes_of(plan)},
            {"warnings", plan.warnings},
            {"forecast",
             {{"time_seconds", forecast_json(plan, Resource::time)},
              {"memory_mb", forecast_json(plan, Resource::memory)},
              {"busy_cores", plan.sizing.cpu_use ? Json(plan.sizing.cpu_use->busy_cores) : Json()},
              {"outcome", outcome_json(plan)}}}};
}

std::string why_unchanged(const Plan& plan, Resource resource) {
    if (const auto& why = plan.exemptions.no_change[resource]; !why.empty()) return "left alone, because " + why;
    switch (plan.sizing.choices[resource].rationale) {
    case Rationale::left_alone: return "left alone: it is not stated, and the site's default is not known";
    case Rationale::no_history: return "no ended job has shown its use yet; `sfit sync` fetches the latest";
    case Rationale::at_ceiling:
        return plan.exemptions.no_raise[resource].empty()
                   ? "more would be safer, but no more is allowed here"
                   : "never raised, because " + plan.exemptions.no_raise[resource];
    case Rationale::over_budget: return "more would be safer, but raise_budget has no room for it";
    case Rationale::to_limit: return "not raised: " + describe(plan.sizing.to_limit);
    case Rationale::too_many_cuts: return "not cut until more of this job's runs have completed";
    case Rationale::fits:
        return plan.exemptions.no_cut[resource].empty() ? "the request stands"
                                                        : "never cut, because " + plan.exemptions.no_cut[resource];
    default: return {};
    }
}

std::string format_input(double bytes) {
    return bytes < 1 << 20 ? fmt::format("{:.0f}K", std::ceil(bytes / 1024))
                           : format_amount(Resource::memory, bytes / (1 << 20));
}

/// What the past job's need was scaled from.
std::string scaled_from(const Choice& choice, const Identity& past) {
    if (!choice.parameter.empty()) return parameter_in(past, choice.parameter);
    return past.input_bytes > 0 ? format_input(past.input_bytes) + " of input" : "";
}

void print_resource(const Plan& plan, Resource resource) {
    const Choice& choice = plan.sizing.choices[resource];
    const auto amount = [&](double value) { return format_limit(resource, value, plan.record); };
    const double request = plan.record.job.request[resource];
    fmt::print("\n{}: {}{}\n", name_of(resource), request > 0 ? amount(request) : "unknown",
               choice.limit != request ? " -> " + amount(choice.limit) : "");
    if (resource == Resource::time && plan.record.time_min > Seconds(0))
        fmt::print("  only as --time-min, so Slurm gives it as much of the request as fits\n");
    if (const std::string why = why_unchanged(plan, resource); !why.empty()) fmt::print("  {}\n", why);
    if (!choice.forecast || choice.forecast->anchors.empty()) return;
    const Forecast& forecast = *choice.forecast;
    if (!choice.parameter.empty())
        fmt::print("  going by {}, since the need of its past runs has followed that number\n",
                   parameter_of(choice, plan.record));
    fmt::print("  forecast {}; nine times in ten, {} to {}\n", amount(forecast.quantile(0.5)),
               amount(forecast.quantile(0.05)), amount(forecast.quantile(0.95)));
    const bool at_most = forecast.rests_on_upper_bounds(resource);
    if (at_most && std::ranges::none_of(forecast.anchors, [](const Anchor& anchor) { return anchor.past->sampled; }))
        fmt::print("  its past runs show only upper bounds, so the need may be far lower{}\n",
                   plan.record.measured ? "" : "; `#SFIT measure` finds it");
    fmt::print("  risk of running out: {}{:.1f}% as requested", at_most ? "at most " : "",
               100 * forecast.chance_above(request));
    if (choice.advised != request)
        fmt::print(", {:.1f}% at {}", 100 * forecast.chance_above(choice.advised), amount(choice.advised));
    fmt::print("\n");
    std::vector<Words> rows{{"  JOB", "NAME", "ENDED", "USED", "WEIGHT", ""}};
    for (const auto& [past, weight] : forecast.heaviest(jobs_shown)) {
        const Evidence& need = past->observed[resource].need;
        rows.push_back({"  " + past->id, past->job.identity.name, std::string(phrase_for(past->ending)),
                        format_evidence(resource, need, plan.record), fmt::format("{:.0f}%", 100 * weight),
                        scaled_from(choice, past->job.identity)});
        if (!rows.back().back().empty()) rows[0].back() = "WITH";
    }
    print_table(rows);
}

void print_input(const Plan& plan) {
    constexpr size_t longest_list = 50;
    const Identity& identity = plan.record.job.identity;
    if (const double bytes = identity.input_bytes; bytes > 0)
        fmt::print("\ninput: {}{}\n", format_input(bytes), identity.groups.empty() ? "" : " for its largest task");
    if (plan.task_limits.empty()) return;
    std::vector<Words> rows{{"  MEMORY", "TIME", "TASKS"}};
    for (const auto& [limits, tasks] : classes_of(plan)) {
        const std::string list = format_task_set(tasks);
        rows.push_back({"  " + format_limit(Resource::memory, limits.first.count, plan.record),
                        format_time(limits.second),
                        list.size() > longest_list ? list.substr(0, list.rfind(',', longest_list)) + ",..." : list});
    }
    fmt::print("\nclasses of its tasks; the forecasts below are for those that need most\n");
    print_table(rows);
}

void print_plan(const Plan& plan) {
    for (const std::string& warning : plan.warnings) fmt::print("warning: {}\n", warning);
    if (plan.aside)
        return fmt::print("sfit would leave the job alone: {}\n{}", plan.aside->detail,
                          plan.record.opted_in ? "The job opts in to retries, and would get none.\n" : "");
    fmt::print("job {}, in {} mode, {}{}\n", printable(plan.record.job.identity.name), name_of(plan.config.mode),
               plan.record.watched ? "retried if it runs out" : "not retried",
               plan.record.measured ? ", measured" : "");
    for (const std::string& clause : notes_of(plan)) fmt::print("  {}\n", clause);
    print_input(plan);
    for (const Resource resource : {Resource::memory, Resource::time}) print_resource(plan, resource);
    if (has_forecast(plan)) {
        const auto percent = [&](JobOutcome outcome) { return 100 * plan.sizing.outcome[outcome]; };
        fmt::print(
            "\nas requested: {:.0f}% completes, {:.0f}% out of memory, {:.0f}% out of time, {:.0f}% other failure\n",
            percent(JobOutcome::completes), percent(JobOutcome::out_of_memory), percent(JobOutcome::timeout),
            percent(JobOutcome::other_failure));
    }
    if (const auto& use = plan.sizing.cpu_use)
        fmt::print("cores busy: {:.1f} of {}\n", use->busy_cores, plan.record.job.cpus);
    fmt::print("\nsbatch would get {}{}\n",
               plan.added_options.empty() ? "your command unchanged"
                                          : "also: " + printable(join(plan.added_options, " ")),
               plan.record.measured ? ", and a line in the script that starts the probe" : "");
}

} // namespace

int explain_command(const ExplainOptions& options) {
    std::optional<Submission> submission;
    Plan plan;
    ScriptSource source;
    try {
        submission = source.read(read_command_line(options.arguments), environment());
        plan = complete_plan(start_plan(submission->header.sfit), *submission, environment(), Haste::none);
    } catch (const StandAside& aside) {
        plan = plan_to_stand_aside(start_plan(guess_sfit_lines(source.opening(), options.arguments)), aside, nullptr);
    }
    options.json ? print_json(plan_json(submission, plan)) : print_plan(plan);
    const bool mistaken =
        plan.aside && (plan.aside->reason == reason::bad_settings || plan.aside->reason == reason::unreadable_input);
    if (mistaken && options.json) warn(plan.aside->detail);
    return mistaken ? 1 : 0;
}

} // namespace sfit
