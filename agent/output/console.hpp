#pragma once

#include "policy/base/text.hpp"

#include <chrono>
#include <functional>

namespace sfit {

/// "sfit: MESSAGE" on standard error.
void warn(std::string_view message);

/// A dated line on standard output, which is the agent's log.
void log_line(std::string_view message);

/// A bar on standard error, drawn only on a terminal and only once the work has proved slow.
class Progress {
public:
    explicit Progress(std::string label);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    /// From 0 to 1.
    void show(double done);
    std::function<void(double)> callback() { return std::bind_front(&Progress::show, this); }

private:
    std::string label_;
    bool on_terminal_;
    bool drawn_ = false;
    std::chrono::steady_clock::time_point next_draw_;
};

} // namespace sfit
