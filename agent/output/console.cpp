#include "agent/output/console.hpp"

#include "common/os/system.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace sfit {
namespace {

/// Unlike fmt::print, this does not throw on a full disk, which must not stop the agent.
void put(std::FILE* stream, const std::string& text) {
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
    static_cast<void>(std::fflush(stream));
}

} // namespace

void warn(std::string_view message) { put(stderr, fmt::format("sfit: {}\n", message)); }

void log_line(std::string_view message) {
    put(stdout, fmt::format("{}  {}\n", format_instant(now()), printable(message)));
}

Progress::Progress(std::string label)
    : label_(std::move(label)), on_terminal_(isatty(STDERR_FILENO) != 0),
      next_draw_(std::chrono::steady_clock::now() + std::chrono::milliseconds(300)) {}

Progress::~Progress() {
    if (drawn_) put(stderr, "\r\033[K");
}

void Progress::show(double done) {
    constexpr size_t width = 30;
    if (!on_terminal_ || std::chrono::steady_clock::now() < next_draw_) return;
    next_draw_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    done = std::clamp(done, 0.0, 1.0);
    put(stderr, fmt::format("\r{} [{:<{}}] {:3.0f}%", label_, std::string(static_cast<size_t>(done * width), '#'),
                            width, 100 * done));
    drawn_ = true;
}

} // namespace sfit
