#include "policy/base/job.hpp"

#include "policy/base/text.hpp"

#include <fmt/core.h>
#include <unordered_map>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 8> ending_names{"completed", "out_of_memory", "timeout", "failed",
                                                       "cancelled", "interrupted",   "unknown", "segment"};

} // namespace

size_t Identity::group_of(int task) const {
    const auto found = std::ranges::find_if(
        groups, [&](const LikeTasks& group) { return std::ranges::binary_search(group.tasks, task); });
    return found == groups.end() ? 0 : static_cast<size_t>(found - groups.begin());
}

Identity Identity::in_group(size_t place) const {
    if (groups.empty()) return *this;
    return {name, application, program, invocation, groups.at(place).input_bytes, arguments, groups[place].parameters};
}

std::string format_parameters(const Parameters& parameters) {
    std::string text;
    for (const auto& [name, value] : parameters) text += fmt::format("{}={}\n", name, value);
    return text;
}

Parameters parse_parameters(std::string_view text) {
    Parameters parameters;
    while (!text.empty()) {
        std::string_view line = take_until(text, '\n');
        const std::string_view name = take_until(line, '=');
        if (const auto value = parse_number(line); value > 0) parameters.emplace(name, *value);
    }
    return parameters;
}

std::string_view name_of(Ending ending) { return ending_names.at(static_cast<size_t>(ending)); }

std::string_view phrase_for(Ending ending) {
    return std::array{"completed",     "ran out of memory", "ran out of time", "failed",
                      "was cancelled", "was interrupted",   "ended",           "reached its time limit, to resume"}
        .at(static_cast<size_t>(ending));
}

Ending ending_named(std::string_view name) { return enum_named<Ending>(ending_names, name).value_or(Ending::unknown); }

std::optional<Resource> exhausted(Ending ending) {
    if (ending == Ending::timeout) return Resource::time;
    if (ending == Ending::out_of_memory) return Resource::memory;
    return std::nullopt;
}

Peak Peak::operator*(double factor) const {
    Peak scaled{total * factor, least * factor, partial, sampled * factor, curve};
    for (float& point : scaled.curve) point *= static_cast<float>(factor);
    return scaled;
}

std::vector<Attempts> attempts_by_job(const std::vector<Run>& by_end) {
    std::vector<Attempts> jobs;
    std::unordered_map<std::string_view, size_t> places;
    for (const Run& run : by_end) {
        if (run.attempt == 1 || !places.contains(run.id)) {
            places[run.id] = jobs.size();
            jobs.emplace_back();
        }
        jobs[places[run.id]].push_back(&run);
    }
    return jobs;
}

std::string_view array_id(std::string_view id) { return id.substr(0, id.find('_')); }

std::string_view het_job_id(std::string_view id) { return id.substr(0, id.find('+')); }

std::string id_with_task(const std::string& job_id, int number) {
    return number < 0 ? job_id : job_id + "_" + std::to_string(number);
}

std::optional<JobOutcome> outcome_of(Ending ending) {
    switch (ending) {
    case Ending::completed: return JobOutcome::completes;
    case Ending::out_of_memory: return JobOutcome::out_of_memory;
    case Ending::timeout: return JobOutcome::timeout;
    case Ending::failed: return JobOutcome::other_failure;
    default: return std::nullopt;
    }
}

bool killed_by_cut(const Run& run) {
    const auto resource = exhausted(run.ending);
    return resource && run.granted[*resource] > 0 && run.granted[*resource] < run.job.request[*resource];
}

} // namespace sfit
