#include "wrapper/job/parameters.hpp"

#include "wrapper/job/variables.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sfit {
namespace {

/// --seed, --random-state, RUN_ID, trainer.fold; but not --num-runs.
bool names_id(std::string_view name) {
    constexpr auto endings = std::to_array<std::string_view>(
        {"id",   "idx",  "index", "i",    "rep",    "replica", "replicate", "run",  "trial", "fold",
         "rank", "port", "job",   "task", "sample", "subject", "part",      "date", "state", "rng"});
    const std::string lowered = lower_case(name);
    return contains(lowered, "seed") || lowered.ends_with("jobid") ||
           holds(endings, std::string_view(lowered).substr(lowered.find_last_of("-_.") + 1));
}

} // namespace

void ParameterSearch::take_arguments(std::string_view program, const Words& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
        std::string_view value = arguments[i];
        const std::string_view before = i > 0 ? std::string_view(arguments[i - 1]) : "";
        if (contains(value, "=")) {
            const std::string_view name = take_until(value, '=');
            take(name, value);
        } else if (before.size() > 1 && before[0] == '-' && !contains(before, "=") && !parse_number(before)) {
            take(before, value);
        } else if (value.size() > 2 && value[0] == '-' && is_letter(value[1])) {
            take(value.substr(0, 2), value.substr(2));
        } else if (parse_number(value)) {
            take(fmt::format("{}{}${}", program, program.empty() ? "" : " ", i + 1), value);
        }
    }
}

void ParameterSearch::take(std::string_view name, std::string_view value) {
    constexpr size_t most_parameters = 16;
    constexpr size_t longest_name = 48;
    const auto is_plain = [](char c) { return is_letter(c) || is_digit(c) || contains("-_.+ $", {&c, 1}); };
    const double number = parse_number(value).value_or(0);
    if (number < 1e-15 || number > 1e15 || name.empty() || name.size() > longest_name ||
        !std::ranges::all_of(name, is_plain))
        return;
    std::string variable(name);
    std::ranges::replace(variable, '-', '_');
    if (names_id(name) || looks_secret(fmt::format("{}={}", variable, value))) {
        ids_.push_back(number);
    } else if (found_.size() < most_parameters) {
        double& largest = found_[std::string(name)];
        largest = std::max(largest, number);
    }
}

Parameters ParameterSearch::found() const {
    Parameters parameters = found_;
    // As in `S=$1; train --seed $S`.
    std::erase_if(parameters,
                  [&](const auto& named) { return !named.first.starts_with('-') && holds(ids_, named.second); });
    return parameters;
}

} // namespace sfit
