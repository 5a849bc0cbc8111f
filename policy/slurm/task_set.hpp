#pragma once

#include "policy/base/text.hpp"
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sfit {

/// The indices of an --array value such as 1,4,10-20:5%2, ascending. Nothing if it is malformed.
std::optional<std::vector<int>> parse_task_set(std::string_view text);

/// The shortest list of ranges, such as 0-3,7. The indices must be ascending.
std::string format_task_set(const std::vector<int>& indices);

/// Whether Slurm may write these ascending indices with a step, as in 0-100:10.
bool is_stepped(const std::vector<int>& indices);

/// The 4 of 123_4; nothing for a job that is not an array's task.
std::optional<int> task_index(std::string_view id);

/// The tasks that an id of accounting stands for, since those that never started share one such as 12_[4-9]. A job
/// that is no array has the number -1.
std::vector<int> numbers_in_id(std::string_view id);

/// A job as a user names it.
struct JobId {
    std::string job;        ///< 123, or 123+1 for a component of a heterogeneous job
    std::vector<int> tasks; ///< ascending; none for all of them

    bool includes(int task) const { return tasks.empty() || std::ranges::binary_search(tasks, task); }
    /// In the form that parse_job_id() reads.
    std::string text() const;
    /// The same, for a shell.
    std::string word() const { return tasks.size() > 1 ? shell_word(text()) : text(); }
};

/// Reads 123, 123_4, 123_[4-7,9] and 123+1, which are the forms that Slurm and sfit print.
std::optional<JobId> parse_job_id(std::string_view text);

/// Packs job ids into few of scontrol's id expressions: one per array, and lists of the other jobs.
std::vector<std::string> id_expressions(const std::vector<std::string>& ids);

} // namespace sfit
