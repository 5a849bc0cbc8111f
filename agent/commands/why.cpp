#include "agent/commands/commands.hpp"
#include "agent/output/console.hpp"
#include "agent/status/survey.hpp"
#include "agent/status/timeline.hpp"
#include "agent/status/verdict.hpp"
#include "agent/status/views.hpp"
#include "agent/store/store.hpp"
#include "agent/store/watch_table.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/eligibility.hpp"

namespace sfit {
namespace {

std::string as_subject(std::string_view id, std::string_view name) { return named_job(id, name).replace(0, 1, "J"); }

void print_denials(const SubmissionRecord& record) {
    for (std::string note : eligibility_of(record).notes()) print_wrapped(note.replace(0, 1, "I") + ".");
}

/// A job of this cluster that has the same id comes first, unless its id has been given out again.
std::optional<SubmissionRecord> left_alone(Store& store, const std::string& job_id) {
    auto record = find_left_alone(store, job_id);
    const auto other = record ? find_submission(store, job_id) : std::nullopt;
    if (other && (!record->job_id.ends_with(';') || other->submitted > record->job.submitted)) record.reset();
    return record;
}

void print_advice(const TaskGroup& group, const RecentJob& job) {
    for (const auto line : split(group.verdict.outlook, '\n'))
        if (!line.empty()) print_wrapped(std::string(line));
    if (!group.verdict.advice.empty()) print_wrapped(group.verdict.advice);
    if (const std::string command = group.command(job); !command.empty()) fmt::print("  {}\n", command);
}

void print_log(const RecentTask& task) {
    const Diagnosis& diagnosis = task.diagnosis;
    if (diagnosis.log.empty()) return;
    fmt::print("\n");
    if (!diagnosis.command.empty()) print_wrapped("It failed in its script's " + diagnosis.command, 2);
    print_wrapped(fmt::format("{} log{}: {}", task.number < 0 ? "Its" : fmt::format("Task {}'s", task.number),
                              diagnosis.log_is_foreign      ? ", which other jobs may have written too"
                              : diagnosis.log_lines.empty() ? " is empty"
                                                            : "",
                              diagnosis.log),
                  2);
    print_log_lines(diagnosis);
}

void print_answer(const Survey& survey, const RecentJob& job, bool names_tasks, bool verbose) {
    constexpr size_t most_groups = 8;
    const std::string subject = as_subject(job.id, job.name);
    if (job.tasks[0].number >= 0)
        print_wrapped(names_tasks ? subject + ":" : fmt::format("{}: {}.", subject, format_counts({&job})));
    std::vector<TaskGroup> groups = task_groups(job, survey.jobs);
    if (!verbose) groups.resize(std::min(groups.size(), most_groups));
    for (const TaskGroup& group : groups) {
        print_wrapped(group.sentence(subject, true), 0, group.tasks[0]->needs_attention() ? Tone::bad : Tone::plain);
        print_advice(group, job);
    }
    if (std::ranges::any_of(job.tasks, [](const RecentTask& task) { return task.task != nullptr && task.is_live(); }))
        print_wrapped("It is being watched.");
    const auto failed = std::ranges::find_if(groups, [](const TaskGroup& group) {
        const RecentTask& task = *group.tasks[0];
        return task.standing == Standing::failed ||
               (task.standing == Standing::completed && task.diagnosis.cause != Cause::none);
    });
    print_memory_curves(*survey.store, job, job.leading_task());
    if (failed != groups.end()) print_log(*failed->tasks[0]);
}

bool may_want_retry(const RecentJob& job) {
    const RecentTask& task = job.leading_task();
    const bool is_interactive =
        task.standing == Standing::running && task.attempt != nullptr && task.attempt->batch_step() == nullptr;
    const bool is_singleton = task.queued != nullptr && contains(task.queued->dependency, "singleton");
    return task.is_live() && !task.needs_attention() && !is_interactive && !is_singleton && !is_managed(job) &&
           !is_component(job.id);
}

/// Returns false, having said nothing, if no job has this id.
bool explain_job(Survey& survey, const JobId& id, const WhyOptions& options) {
    const auto alone = left_alone(*survey.store, id.job);
    if (alone && !alone->job_id.ends_with(';')) {
        const std::string place = alone->job_id.substr(id.job.size() + 1);
        if (options.json) throw Error("job {} was submitted to {}", id.job, printable(place));
        print_wrapped(fmt::format("{} was submitted to {}.", as_subject(id.job, alone->job.identity.name), place));
        print_denials(*alone);
        return true;
    }
    survey.look_at(id.job);
    const SubmissionRecord* record = alone ? &*alone : survey.known != nullptr ? &survey.known->record : nullptr;
    RecentJob* job = survey.asked;
    if (job == nullptr && record == nullptr) return false;
    if (job == nullptr && options.json) throw Error("job {} is no longer known to Slurm", id.job);
    if (job != nullptr) {
        job->keep_tasks_of(id);
        if (job->tasks.empty()) throw Error("job {} has no task {}", job->id, id.tasks[0]);
        judge_running_jobs(survey);
        judge_failures(survey, {});
    }
    if (options.json) {
        print_json(job_json(*job, survey.jobs));
        return true;
    }
    job != nullptr ? print_answer(survey, *job, id.tasks.size() == 1, options.verbose)
                   : print_wrapped(as_subject(id.job, record->job.identity.name) + " is no longer known to Slurm.");
    if (job != nullptr && may_want_retry(*job) && (record == nullptr || !eligibility_of(*record).opted_in))
        print_wrapped(fmt::format("It is not watched; `sfit watch {}` has it retried if it runs out.", id.job));
    if (record == nullptr) return true;
    print_denials(*record);
    fmt::print("\n");
    alone ? print_event(record->job.submitted, "submitted unchanged")
          : print_timeline(*survey.store, *record, id, options.verbose);
    return true;
}

/// Of the earlier jobs with the same name.
std::string note_on_namesakes(const Survey& survey, const std::string& name, const std::string& id) {
    const auto failed = std::find_if(survey.jobs.rbegin(), survey.jobs.rend(), [&](const RecentJob& other) {
        return other.name == name && other.id != id && other.leading_task().needs_attention();
    });
    return failed == survey.jobs.rend()
               ? ""
               : fmt::format("An earlier job of this name needs attention; see `sfit why {}`.", failed->id);
}

} // namespace

int why_command(const WhyOptions& options) {
    if (options.log) return why_log_command(options);
    const Config config = load_config();
    if (const std::string trouble = agents_trouble(state_paths(config)); !trouble.empty()) warn(trouble);
    Survey survey(config);
    const std::string& text = options.job;
    const auto id = parse_job_id(text);
    if (id && explain_job(survey, *id, options)) return 0;
    // A name may look like an id, as a date does.
    const auto found = id || text.empty() ? survey.find_by_name(text) : survey.id_of(text);
    if (!found && id) throw Error("you have no job {} on this cluster; `sfit status` lists your jobs", id->job);
    if (!found) {
        options.json ? print_json(nullptr)
                     : fmt::print("No job of yours has failed in the last {}.\n", format_time(longest_status_span));
        return 0;
    }
    if (!text.empty()) survey.find_runs_to_limit();
    const std::string namesakes = text.empty() || options.json ? "" : note_on_namesakes(survey, text, *found);
    if (!explain_job(survey, {*found}, options))
        throw Error("job {} cannot be found now; try again when Slurm answers", *found);
    if (!namesakes.empty()) print_wrapped(namesakes);
    return 0;
}

} // namespace sfit
