#include "wrapper/plan/notes.hpp"

#include "common/os/deadline.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

namespace sfit {
namespace {

double core_hours(const SubmissionRecord& record, double seconds, int tasks, int cpus) {
    return std::max(cpus, record.job.cpus) * seconds * tasks / 3600;
}

std::string format_cost(const SubmissionRecord& record, double seconds, int tasks, int cpus) {
    const auto hours = [](double count) {
        return fmt::format("{:.{}f}", count, count < 9.95 && std::abs(count - std::round(count)) >= 0.05 ? 1 : 0);
    };
    const double gpu_hours = record.placement.gpus * seconds * tasks / 3600;
    return fmt::format("{} core-hours{}", hours(core_hours(record, seconds, tasks, cpus)),
                       gpu_hours > 1 ? fmt::format(" and {} GPU-hours", hours(gpu_hours)) : "");
}

/// How the job differs from the one that proves its need.
std::string describe_growth(const Choice& choice, const SubmissionRecord& record) {
    const Identity& past = choice.proven_by->job.identity;
    const std::string before = parameter_in(past, choice.parameter);
    if (const std::string own = parameter_of(choice, record); !before.empty())
        return fmt::format(" with {}{}", before, own == before ? "" : ", and this one has " + own);
    const double growth =
        past.input_bytes > 0 ? record.job.identity.in_group(choice.group).input_bytes / past.input_bytes : 1;
    return growth >= 1.5 ? fmt::format(", and this input is {:.1f} times as large", growth) : "";
}

std::string describe_need(const Choice& choice, Resource resource, const SubmissionRecord& record) {
    const ObservedNeed& observed = choice.proven_by->observed[resource];
    const Evidence& need = observed.need;
    const bool known = need.measured && !need.is_wide();
    return fmt::format("job {} {} {}{}", printable(choice.proven_by->id),
                       known                     ? "needed"
                       : observed.is_projected() ? "was on course for"
                       : need.killed             ? "ran out at"
                                                 : "needed at least",
                       format_limit(resource, known ? need.upper : need.lower, record),
                       describe_growth(choice, record));
}

std::string grounds(const Choice& choice, Resource resource, const SubmissionRecord& record) {
    if (choice.proven_by != nullptr) return describe_need(choice, resource, record);
    const Forecast& forecast = *choice.forecast;
    const std::string with = choice.parameter.empty() ? "" : " with " + parameter_of(choice, record);
    if (choice.rationale != Rationale::oversized)
        return fmt::format("{:.0f}% risk of running out{}", 100 * forecast.chance_above(forecast.request), with);
    return fmt::format("jobs like it need {} {}{}",
                       forecast.rests_on_upper_bounds(resource) ? "at most about" : "about",
                       format_limit(resource, forecast.quantile(0.5), record), with);
}

/// The time that the advice adds to all the job's tasks together.
double seconds_added(const Sizing& sizing, const Job& job) {
    const Choice& choice = sizing.choices.time;
    const double request = job.request[Resource::time];
    if (sizing.task_limits.empty() || choice.limit == request) return (choice.advised - request) * job.array_size;
    double seconds = 0;
    for (size_t group = 0; group < sizing.task_limits.size(); ++group)
        seconds += static_cast<double>(job.identity.groups[group].tasks.size()) *
                   std::max(sizing.task_limits[group][Resource::time] - request, 0.0);
    return seconds;
}

std::string clause_for(const Sizing& sizing, Resource resource, const SubmissionRecord& record) {
    const Choice& choice = sizing.choices[resource];
    const double request = record.job.request[resource];
    const auto limit = [&](double amount) { return format_limit(resource, amount, record); };
    if (choice.rationale == Rationale::at_ceiling && choice.proven_by != nullptr)
        return fmt::format("{} {} is too little ({}), but no more is allowed here", name_of(resource), limit(request),
                           grounds(choice, resource, record));
    if (choice.rationale == Rationale::over_budget && choice.proven_by != nullptr)
        return fmt::format("time {} is not raised ({}): {} would be more than raise_budget has room for",
                           limit(request), grounds(choice, resource, record),
                           format_cost(record, choice.wanted - request, choice.tasks, 0));
    if (choice.advised == request) return {};
    const bool raise = choice.advised > request;
    const char* verb = choice.limit == request ? (raise ? "protect mode would raise" : "fit mode would cut")
                                               : (raise ? "raised" : "cut");
    return fmt::format("{} {} from {} to {} ({}){}", verb, name_of(resource), limit(request), limit(choice.advised),
                       grounds(choice, resource, record),
                       resource == Resource::time ? what_it_may_cost(record, seconds_added(sizing, record.job), 1)
                                                  : "");
}

/// The numbers of terminals are used again, but each has its own time of creation.
std::string key_of_stream() {
    struct stat status {};
    fstat(STDERR_FILENO, &status);
    const timespec made = isatty(STDERR_FILENO) != 0 ? status.st_ctim : timespec{};
    return fmt::format("{} {} {} {} {}", host_name(), status.st_dev, status.st_ino, made.tv_sec, made.tv_nsec);
}

/// Both times are the file server's.
bool was_due(const std::string& mark, Seconds longest_pause) {
    if (Descriptor(open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) return false;
    const auto last = modified_at(mark);
    return last && utimensat(AT_FDCWD, mark.c_str(), nullptr, 0) == 0 && modified_at(mark) <= *last + longest_pause;
}

} // namespace

std::string format_limit(Resource resource, double amount, const SubmissionRecord& record) {
    if (resource == Resource::time) return format_amount(resource, amount);
    const int units = std::max(1, record.placement.units(record.memory_form));
    const char* per = record.memory_form == MemoryForm::per_cpu   ? " per CPU"
                      : record.memory_form == MemoryForm::per_gpu ? " per GPU"
                      : units > 1                                 ? " per node"
                                                                  : "";
    return format_amount(resource, amount / units) + per;
}

std::string what_it_may_cost(const SubmissionRecord& record, double seconds, int tasks, int cpus) {
    return core_hours(record, seconds, tasks, cpus) > 1
               ? ", which may cost " + format_cost(record, seconds, tasks, cpus)
               : "";
}

std::string format_evidence(Resource resource, const Evidence& need, const SubmissionRecord& record) {
    const auto amount = [&](double value) { return format_limit(resource, value, record); };
    if (!need.is_bounded()) return need.lower > 0 ? "at least " + amount(need.lower) : "an unknown amount";
    if (need.measured && !need.is_wide()) return amount(need.upper);
    return need.lower > 0 ? format_limit(resource, need.lower, record) + " to " + amount(need.upper)
                          : "at most " + amount(need.upper);
}

Words explain_sizing(const Sizing& sizing, const SubmissionRecord& record) {
    Words clauses;
    for (const Resource resource : {Resource::memory, Resource::time})
        if (auto clause = clause_for(sizing, resource, record); !clause.empty()) clauses.push_back(std::move(clause));
    return clauses;
}

std::string explain_classes(const Sizing& sizing, const SubmissionRecord& record,
                            const std::vector<Resources>& limits) {
    std::map<std::pair<Mebibytes, Seconds>, size_t> counts;
    PerResource<bool> differs;
    for (size_t group = 0; group < limits.size(); ++group) {
        counts[{limits[group].memory, limits[group].time}] += record.job.identity.groups.at(group).tasks.size();
        for (const Resource resource : all_resources)
            differs[resource] = differs[resource] || limits[group][resource] != limits[0][resource];
    }
    if (counts.size() == 1) return "Slurm did not bring down the tasks that need less";
    const std::string& parameter = sizing.choices[differs.memory ? Resource::memory : Resource::time].parameter;
    const bool by_input = std::ranges::any_of(record.job.identity.groups, [&](const LikeTasks& group) {
        return group.input_bytes != record.job.identity.input_bytes;
    });
    Words classes;
    for (const auto& [own, count] : counts) {
        Words amounts;
        if (differs.memory) amounts.push_back(format_limit(Resource::memory, own.first.count, record));
        if (differs.time) amounts.push_back(format_time(own.second));
        classes.push_back(fmt::format("{} at {}", count, join(amounts, " and ")));
    }
    return fmt::format("sized each task by its {}: {}",
                       !parameter.empty() ? parameter
                       : by_input         ? "input"
                                          : "arguments",
                       join(classes, ", "));
}

std::string parameter_in(const Identity& identity, const std::string& name) {
    const Parameters parameters = parse_parameters(identity.parameters);
    const auto found = parameters.find(name);
    return found == parameters.end() ? "" : fmt::format("{}={}", name, found->second);
}

std::string parameter_of(const Choice& choice, const SubmissionRecord& record) {
    return parameter_in(record.job.identity.in_group(choice.group), choice.parameter);
}

Words advice_on(const Sizing& sizing, const Job& job) {
    constexpr float likely = 0.5F;
    constexpr int fewest_family_jobs = 3;
    Words advice;
    if (const float chance = sizing.outcome[JobOutcome::other_failure];
        chance >= likely && sizing.family_jobs >= fewest_family_jobs)
        advice.push_back(fmt::format(
            "judging by its last runs, this job is {:.0f}% likely to fail for a reason that no limit will fix",
            100 * chance));
    if (const auto& use = sizing.cpu_use; use && use->advice != CpuForecast::Advice::none)
        advice.push_back(fmt::format("jobs like it keep {:.1f} cores busy, and it asks for {}; {} would {}",
                                     use->busy_cores, job.cpus, use->suggested_cpus,
                                     use->advice == CpuForecast::Advice::idle_cores ? "do" : "suit it"));
    return advice;
}

std::string advice_on_resuming(const Sizing& sizing, const SubmissionRecord& record) {
    if (record.hints.resumes || (sizing.to_limit != ToLimit::answered && sizing.to_limit != ToLimit::at_maximum))
        return {};
    return "this job runs to its time limit, which is left as it is; if it continues from a checkpoint, `#SFIT resume` "
           "submits it again until it is done";
}

std::string describe(const UnmetRequest& unmet) {
    const auto amount = [&](double value) {
        const auto count = static_cast<std::int64_t>(value);
        switch (unmet.part) {
        case UnmetRequest::time: return value > 1e8 ? "unlimited time" : format_amount(Resource::time, value);
        case UnmetRequest::memory: return format_amount(Resource::memory, value);
        case UnmetRequest::cpus: return counted(count, "CPU");
        case UnmetRequest::nodes: return counted(count, "node");
        default: return counted(count, "GPU");
        }
    };
    return fmt::format("it asks for {}{}, and may have at most {}", amount(unmet.asked),
                       unmet.part == UnmetRequest::memory ? " of memory" : "", amount(unmet.most));
}

bool shows_notes(Notes wanted) {
    return wanted == Notes::always || (wanted == Notes::terminal && isatty(STDERR_FILENO) != 0);
}

void show_notes(Notes wanted, const Words& notes) {
    if (!shows_notes(wanted)) return;
    for (const std::string& note : notes)
        if (!note.empty()) write_all(STDERR_FILENO, fmt::format("sfit: {}\n", note));
}

Words without_repeats(const StatePaths& paths, const Words& notes) {
    if (std::ranges::all_of(notes, &std::string::empty)) return {};
    const auto sift = [folder = paths.told(), stream = key_of_stream(), notes] {
        Words fresh = notes;
        make_folder(folder);
        std::erase_if(fresh, [&](const std::string& note) {
            return note.empty() || was_due(fmt::format("{}/{:x}", folder, fingerprint(stream + note)), Seconds(15));
        });
        return fresh;
    };
    try {
        return within(std::chrono::milliseconds(200), sift).value_or(notes);
    } catch (const std::exception&) {
        return notes;
    }
}

bool is_first_time(const StatePaths& paths, const std::string& key) {
    const auto ask = [folder = paths.told(), key] {
        make_folder(folder);
        return !was_due(path_in(folder, key), std::chrono::years(1));
    };
    try {
        return within(std::chrono::milliseconds(200), ask).value_or(false);
    } catch (const std::exception&) {
        return false;
    }
}

} // namespace sfit
