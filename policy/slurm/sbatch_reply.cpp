#include "policy/slurm/sbatch_reply.hpp"

#include "policy/base/text.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace sfit {
namespace {

bool ends_in_broken_exchange(std::string_view line) {
    constexpr auto of_slurm =
        std::to_array<std::string_view>({"Socket timed out on send/recv operation",
                                         "Zero Bytes were transmitted or received",
                                         "Unable to contact slurm controller (connect failure)",
                                         "Unable to contact slurm controller (send failure)",
                                         "Unable to contact slurm controller (receive failure)",
                                         "Unable to contact slurm controller (shutdown failure)",
                                         "Unexpected message received",
                                         "Communication connection failure",
                                         "Message send failure",
                                         "Message receive failure",
                                         "Communication shutdown failure",
                                         "Incompatible versions of client and server code",
                                         "Protocol authentication error",
                                         "Insane message length",
                                         "Header lengths are longer than data received",
                                         "Unexpected missing socket error",
                                         "Invalid authentication credential",
                                         "Authentication credential expired",
                                         "Controller is in standby mode, try a different controller",
                                         "Slurm backup controller in standby mode"});
    // Slurm passes a socket's own errors on in the C library's words.
    constexpr std::array of_sockets{EAGAIN,    EBADF,        ECONNABORTED, ECONNREFUSED, ECONNRESET,
                                    EHOSTDOWN, EHOSTUNREACH, EINTR,        EIO,          ENETDOWN,
                                    ENETRESET, ENETUNREACH,  ENOTCONN,     EPIPE,        ETIMEDOUT};
    const auto ends_in = [line = trim(line)](std::string_view message) { return line.ends_with(message); };
    return std::ranges::any_of(of_slurm, ends_in) ||
           std::ranges::any_of(of_sockets, [&](int number) { return ends_in(std::strerror(number)); });
}

} // namespace

std::optional<std::string> submitted_id(std::string_view output) {
    std::optional<std::string> id;
    while (contains(output, "\n")) {
        std::string_view line = take_until(output, '\n');
        const bool announced = take_prefix(line, "Submitted batch job ");
        const std::string_view number = take_until(line, announced ? ' ' : ';');
        if (all_digits(number)) id = number;
        if (id && announced) break;
    }
    return id;
}

bool lost_contact(std::string_view errors) {
    const auto lines = split(errors, '\n');
    return std::ranges::any_of(lines, ends_in_broken_exchange);
}

SbatchFailure sbatch_failure(int status, std::string_view errors) {
    constexpr std::string_view prefix = "Batch job submission failed: ";
    // A filter's words come before sbatch's own, and may be anything.
    if (const size_t at = errors.rfind(prefix); at != std::string_view::npos) {
        std::string_view rest = errors.substr(at);
        return ends_in_broken_exchange(take_until(rest, '\n')) ? SbatchFailure::unknown : SbatchFailure::refused;
    }
    // 124 is timeout(1)'s, and the others up to 254 are a shell's for a signal or a command that did not run.
    const bool cut_short = status >= 124 && status < 255;
    return cut_short || lost_contact(errors) ? SbatchFailure::unknown : SbatchFailure::unclear;
}

} // namespace sfit
