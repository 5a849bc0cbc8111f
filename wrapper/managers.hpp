#pragma once

#include "wrapper/submission.hpp"

namespace sfit {

/// The marks of a workflow manager's jobs. Any one of them is enough.
struct Manager {
    std::string name;
    Words job_names; ///< patterns with * and ?, like the next three
    Words comments;
    Words scripts; ///< for the script's path
    Words outputs;
    Words texts;     ///< found anywhere in the script or the wrapped command
    Words variables; ///< set in the environment
};

std::vector<Manager> parse_managers(std::string_view toml, const std::string& file_name);

/// The built-in ones, and those in the site's and the user's managers.toml. An Error if a file has a mistake.
std::vector<Manager> load_managers();

/// The name of the one that made this submission; empty if none did.
std::string manager_of(const std::vector<Manager>& managers, const Submission& submission, const Words& environment);

} // namespace sfit
