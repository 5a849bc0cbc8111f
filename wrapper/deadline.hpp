#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <thread>

namespace sfit {

/// Whether a thread may be stuck. exec() would then wait for it.
inline std::atomic<bool> work_was_abandoned = false;

/// Runs `work` on a thread, and abandons it at the deadline: a call into a hung file system cannot
/// be interrupted. `work` must therefore own all that it uses. Its exceptions pass through.
template <typename Work> auto within(std::chrono::milliseconds deadline, Work work) -> std::optional<decltype(work())> {
    std::packaged_task<decltype(work())()> task(std::move(work));
    auto result = task.get_future();
    std::thread thread(std::move(task));
    if (result.wait_for(deadline) != std::future_status::ready) {
        thread.detach();
        work_was_abandoned = true;
        return std::nullopt;
    }
    thread.join();
    return result.get();
}

/// One deadline for several pieces of work together.
class Patience {
public:
    explicit Patience(std::chrono::milliseconds total) : left_(total) {}

    template <typename Work> auto spend_on(Work work) {
        // Slow reading must not by itself lose a job's record, which takes no time on a sound file system.
        constexpr std::chrono::milliseconds least{80};
        const auto start = std::chrono::steady_clock::now();
        auto result = within(std::max(left_, least), std::move(work));
        left_ -= std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
        return result;
    }

private:
    std::chrono::milliseconds left_;
};

} // namespace sfit
