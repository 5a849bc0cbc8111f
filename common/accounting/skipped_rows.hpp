#pragma once

#include "policy/base/text.hpp"

namespace sfit {

/// What a reader could not use. No row is dropped without being counted here.
struct SkippedRows {
    std::int64_t skipped = 0;
    Words problems; ///< the first few, each with its line
    Words missing_columns;
    std::int64_t steps_without_tasks = 0; ///< with a peak, but not the number of tasks that had one
    std::int64_t machine_cpus = 0;        ///< if the log states them

    void skip(std::int64_t line, std::string_view problem) { skip(std::to_string(line) + ": " + std::string(problem)); }
    void skip(std::string problem) {
        constexpr size_t most_problems = 5;
        ++skipped;
        if (problems.size() < most_problems) problems.push_back(std::move(problem));
    }
};

} // namespace sfit
