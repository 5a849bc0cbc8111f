#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <thread>

namespace sfit {

/// Runs `work` on a thread, and abandons it at the deadline: a call into a hung file system cannot
/// be interrupted. `work` must therefore own all that it uses. Its exceptions pass through.
template <typename Work> auto within(std::chrono::milliseconds deadline, Work work) -> std::optional<decltype(work())> {
    std::packaged_task<decltype(work())()> task(std::move(work));
    auto result = task.get_future();
    std::thread thread(std::move(task));
    if (result.wait_for(deadline) != std::future_status::ready) {
        thread.detach();
        return std::nullopt;
    }
    thread.join();
    return result.get();
}

} // namespace sfit
