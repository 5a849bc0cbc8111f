#pragma once

#include "agent/accounting/saved_log.hpp"

#include <map>

namespace sfit {

/// A row of a table that a workflow manager wrote.
struct TaskRow {
    std::map<std::string, std::string, std::less<>> cells; ///< by the column's name in lower case

    /// Empty where the table lacks the column, or has its mark for no value.
    std::string_view operator[](std::string_view column) const;
};

/// Reads a table with any separator, as a manager wrote it or a spreadsheet saved it, or else a JSON object on each
/// line. Returns false unless `is_header` takes a row with the columns' names, near the start. A bad row is an Error
/// that names its line, as is any Error of `sink`, since a row that is left out may be the largest.
bool read_task_table(LineReader& lines, const std::string& path, const std::function<bool(const TaskRow&)>& is_header,
                     const std::function<void(const TaskRow&)>& sink);

} // namespace sfit
