// A process that is suspended while it holds a lock on the history would hold up every other for as long.
#pragma once

#include <functional>
#include <string>

namespace sfit {

/// While one exists, Ctrl-Z waits. They may nest.
class SuspensionDelay {
public:
    SuspensionDelay();
    SuspensionDelay(const SuspensionDelay& /*other*/) : SuspensionDelay() {}
    SuspensionDelay& operator=(const SuspensionDelay&) = delete;
    ~SuspensionDelay();
};

/// Runs `work` in a copy of this process that no signal to this one or to its terminal reaches, and returns its
/// result or throws its Error. This process must have only one thread.
std::string run_in_own_session(const std::function<std::string()>& work);

} // namespace sfit
