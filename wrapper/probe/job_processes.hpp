#pragma once

#include "policy/base/measurement.hpp"
#include "policy/base/text.hpp"

#include <map>

namespace sfit {

/// A job's processes on this node, for where it has no cgroup: the script, those that have the job's variables, as the
/// tasks of its steps do, and the descendants of both.
class JobProcesses {
public:
    /// Each variable is NAME=value.
    JobProcesses(int script, Words variables) : script_(script), variables_(std::move(variables)) {}

    Sample sample();

private:
    struct Process {
        std::string identity; ///< its program and its start, since ids are reused and exec changes the variables
        bool is_member = false;
    };
    bool has_variables(const std::string& folder) const;

    int script_;
    Words variables_;
    std::map<std::int64_t, Process> seen_; ///< at the last sample
};

} // namespace sfit
