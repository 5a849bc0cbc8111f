#pragma once

#include "policy/base/text.hpp"
#include "policy/base/units.hpp"

#include <functional>

namespace sfit {

/// A program and its arguments. No shell is involved.
struct Command {
    Words arguments; ///< the first is a path, or a name to find on PATH
    std::optional<Words> environment;
    std::string directory;
    std::string input; ///< no more than a pipe holds
    std::optional<int> umask;
    Seconds timeout{60};
    bool dies_with_us = false;
};

struct CommandResult {
    int status = 0; ///< 128 + the signal if one ended it
    bool timed_out = false;
    std::string output;
    std::string errors;

    bool succeeded() const { return status == 0 && !timed_out; }
    /// What went wrong, in a line.
    std::string complaint() const;
};

/// Runs the command to its end, or kills it at its time-out. An Error if it cannot be started.
CommandResult run(const Command& command);

/// Has run() on this thread call `keep_alive` about once a second while it waits, so that a lease does not lapse.
/// An empty function withdraws the owner's.
void while_waiting(const void* owner, std::function<void()> keep_alive);

/// For long work, or a wait of another kind: calls this thread's `keep_alive` functions, unless it just has.
void keep_leases_alive();

} // namespace sfit
