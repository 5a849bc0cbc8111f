#include "agent/jobs/amended_job.hpp"

#include "common/os/system.hpp"
#include "policy/watch/eligibility.hpp"
#include "policy/watch/job_updates.hpp"
#include "wrapper/job/variables.hpp"
#include "wrapper/plan/saved_job.hpp"

namespace sfit {
namespace {

bool is_limit(std::string_view name) {
    return name == "time" || name == "mem" || name == "mem-per-cpu" || name == "mem-per-gpu";
}

Options added_options(const Words& words) {
    CommandLine line;
    try {
        line = read_command_line(words);
    } catch (const StandAside& aside) {
        throw Error("after --: {}", aside.detail);
    }
    if (!line.operands.empty() || line.heterogeneous)
        throw Error("only options of sbatch may follow --, and {} is none",
                    printable(line.heterogeneous ? ":" : line.operands[0]));
    if (line.find("array")) throw Error("a retry keeps its tasks' numbers, so name them in its id, as in 123_[4-7]");
    for (const char* name : {"hold", "wait", "quiet", "test-only", "clusters", "help", "usage", "version"})
        if (line.find(name)) throw Error("a retry cannot have --{}", name);
    return line.parsed.options;
}

/// The names of the options whose values differ.
Words differences(const Submission& before, const Submission& after) {
    Words names;
    for (const auto& [name, value] : after.options)
        if (!before.has(name) || before.get(name) != value) names.push_back(name);
    for (const auto& entry : before.options)
        if (!after.has(entry.first)) names.push_back(entry.first);
    return names;
}

/// The record keeps what is of its submission, and takes what the script and the options now say of the job.
SubmissionRecord as_amended(SubmissionRecord record, const SubmissionRecord& planned, const Words& changed) {
    const std::string name = holds(changed, "job-name") ? planned.job.identity.name : record.job.identity.name;
    if (record.job.identity.groups != planned.job.identity.groups) record.task_limits.clear();
    record.job.identity = planned.job.identity;
    record.job.identity.name = name;
    record.scales_with_cpus = record.scales_with_cpus && planned.scales_with_cpus && !holds(changed, "cpus-per-task");
    record.job.cpus = planned.job.cpus;
    record.job.partition = planned.job.partition;
    record.placement = planned.placement;
    record.memory_form = planned.memory_form;
    record.fixed = planned.fixed;
    if (holds(changed, "chdir")) record.directory = planned.directory;
    record.hints = planned.hints;
    record.measured = record.measured || planned.measured;
    record.work = planned.work;
    return with_settings_of(std::move(record), planned);
}

/// An array's tasks share one record, by which the others' limits are read too.
void require_like_siblings(const Watch& watch, const SubmissionRecord& amended) {
    const auto form_of = [](const SubmissionRecord& record) {
        return std::tuple(record.memory_form, record.placement.units(record.memory_form), record.job.identity.name,
                          record.directory);
    };
    const auto ended = std::ranges::count_if(watch.tasks, [](const Task& task) { return task.ended() != nullptr; });
    if (form_of(amended) != form_of(watch.record) && watch.tasks.size() > 1 && ended < std::ssize(watch.tasks))
        throw Error(
            "job {} has tasks in the queue, so its name, its folder and the CPUs or nodes for which it asks for "
            "memory cannot change until they have ended",
            watch.record.job_id);
}

void change_submission(const JobCommand& command, const TakenJob& job, const RetryRequest& request, bool is_edit,
                       AmendedJob& amended) {
    const Original& original = job.original;
    const std::string& job_id = job.watch.record.job_id;
    Amendment& amendment = amended.amendment;
    SavedJob saved = amended.saved.value_or(original.job);
    const Options added = added_options(request.options);
    Words options = job.leading_task().options;
    const Submission before = submission_of(original.job, options);
    options.insert(options.end(), request.options.begin(), request.options.end());
    const Plan plan = plan_of(command, job_id, saved, options);
    if (plan.aside) throw Error("sfit leaves job {} alone: {}", job_id, plan.aside->detail);
    const Submission after = submission_of(saved, options);
    if (after.has("array") && job.watch.record.array.empty())
        throw Error("{} is an array now, and job {} was none; submit it yourself", original.script_name(), job_id);

    Words& changed = amendment.changed = differences(before, after);
    for (const Option& option : added) changed.push_back(option.name);
    const auto is_changed = [&](Resource resource) {
        return std::ranges::any_of(changed, [&](const std::string& name) {
            return is_limit(name) && (name == "time") == (resource == Resource::time);
        });
    };
    for (const Resource resource : all_resources) {
        const double stated = plan.record.job.unstated[resource] ? 0 : plan.record.job.request[resource];
        if (is_changed(resource)) amendment.limits.set(resource, stated);
    }
    // With the earlier text lost, any directive may be new.
    for (const Option& option : is_edit && !original.has_script ? after.header.options : Options{}) {
        if (after.command_line.find(option.name) || option.name == "job-name") continue;
        changed.push_back(option.name);
        const Resource resource = option.name == "time" ? Resource::time : Resource::memory;
        if (is_limit(option.name)) amendment.stated.set(resource, plan.record.job.request[resource]);
    }
    if (before.get("dependency") != after.get("dependency")) amendment.dependency = after.get("dependency");
    for (const Option& option : added) {
        if (option.name == "dependency") amendment.dependency = option.value;
        if (option.name == "begin") amendment.begin = option.value;
        if (is_limit(option.name)) continue;
        const auto setting = setting_for(option.name, option.value);
        if (setting) amendment.settings.push_back(*setting);
        amendment.needs_new_job = amendment.needs_new_job || original.is_copy() || !setting;
    }
    amendment.options = request.options;
    amendment.record = as_amended(job.watch.record, plan.record, changed);
    if (!original.is_copy() && !request.edited) amendment.record->work.environment = job.watch.record.work.environment;
    if (is_edit) {
        amended.saved->probe = plan.probe;
        amended.saved->guard = plan.guard;
        amended.warnings = after.header.warnings;
        amended.warnings.insert(amended.warnings.end(), plan.warnings.begin(), plan.warnings.end());
    } else {
        amendment.record->hints.guarded = job.watch.record.hints.guarded;
    }
    require_like_siblings(job.watch, *amendment.record);
}

} // namespace

AmendedJob amend_job(const JobCommand& command, const TakenJob& job, const RetryRequest& request) {
    const Original& original = job.original;
    const std::string& job_id = job.watch.record.job_id;
    const auto has_failed = [](const Task& task) { return task.ended() != nullptr && !task.is<Completed>(); };
    const Task& leading = job.leading_task();
    AmendedJob amended{{.force = request.force,
                        .redoes_completed = request.force && (!job.id.tasks.empty() || !has_failed(leading)),
                        .has_copy = original.is_copy()}};
    Amendment& amendment = amended.amendment;
    if (original.is_copy() || (request.edited && original.doubt.empty())) amended.saved = original.job;
    bool is_edit = false;
    if (request.edited && original.job.script && original.doubt.empty()) {
        if (!original.file)
            throw Error("job {} cannot be run as edited, because {}", job_id,
                        original.job.script_path.empty() ? "its script came from no file that sfit knows"
                                                         : original.script_name() + " is gone");
        // Its tasks may have run different versions.
        is_edit =
            !original.has_script || original.is_edited() || std::ranges::any_of(job.watch.tasks, [&](const Task& task) {
                return has_failed(task) && task.saved != leading.saved;
            });
        amended.saved->script = original.file;
    }
    amendment.needs_new_job = is_edit || (request.edited && (original.is_edited() || !original.has_script));
    if (is_edit || !request.options.empty()) change_submission(command, job, request, is_edit, amended);

    const SubmissionRecord& record = amendment.record ? *amendment.record : job.watch.record;
    if (const auto time = parse_duration(request.time)) amendment.limits.time = std::chrono::ceil<Minutes>(*time);
    if (const auto memory = parse_memory_option(request.memory))
        amendment.limits.memory = *memory * std::max(1, record.placement.nodes);
    for (const Resource resource : all_resources)
        if (!(resource == Resource::time ? request.time : request.memory).empty() && record.fixed[resource])
            throw Error("the {} of job {} cannot be set, because {}", name_of(resource), job_id,
                        eligibility_of(record).fixed[resource]);
    return amended;
}

Words require_variables(const std::string& job_id, const SavedJob& saved, bool force) {
    const Submission submission = submission_of(saved);
    Words missing = variables_read(submission, true);
    const std::string exported = submission.get("export");
    for (const std::string_view item : split(exported, ',')) {
        std::erase(missing, item.substr(0, item.find('=')));
        if (!item.empty() && !contains(item, "=") && !holds(Words{"all", "none", "nil"}, lower_case(item)))
            missing.emplace_back(item);
    }
    std::erase_if(missing, [](const std::string& name) { return variable(name.c_str()).has_value(); });
    if (!missing.empty() && !force)
        throw Error("job {} uses ${}, which {} not set now, and its own environment was not kept\n"
                    "Set {} for this command, or add --force if the job sets {} itself",
                    job_id, printable(join(missing, ", $")), missing.size() > 1 ? "are" : "is",
                    missing.size() > 1 ? "them" : "it", missing.size() > 1 ? "them" : "it");
    Words used;
    for (const std::string& name : variables_read(submission, false))
        if (const auto value = variable(name.c_str()))
            used.push_back(holds(saved.withheld, name) ? name : name + "=" + shell_word(value->substr(0, 80)));
    return used;
}

} // namespace sfit
