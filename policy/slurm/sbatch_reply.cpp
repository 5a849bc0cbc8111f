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

std::vector<PrintedId> printed_ids(std::string_view output) {
    constexpr std::string_view announcement = "Submitted batch job ";
    std::vector<PrintedId> ids;
    while (contains(output, "\n")) {
        const std::string_view line = trim(take_until(output, '\n'));
        if (const size_t at = line.find(announcement); at != std::string_view::npos) {
            std::string_view rest = line.substr(at + announcement.size());
            const std::string_view number = take_until(rest, ' ');
            const std::string_view cluster = take_prefix(rest, "on cluster ") ? take_until(rest, ' ') : "";
            // What precedes it may be a prompt, or may say that this is of an earlier job.
            const auto form = at == 0 ? PrintedId::certain : PrintedId::bare;
            if (all_digits(number)) ids.push_back({std::string(number), std::string(cluster), form});
            continue;
        }
        const size_t last_word = line.find_last_of(" \t") + 1;
        std::string_view cluster = line.substr(last_word);
        const std::string_view number = take_until(cluster, ';');
        const bool names_cluster = std::ranges::any_of(cluster, is_letter) && !contains(cluster, ";");
        const auto form = last_word > 0 ? PrintedId::in_text : names_cluster ? PrintedId::certain : PrintedId::bare;
        if (all_digits(number) && (names_cluster || cluster.empty()))
            ids.push_back({std::string(number), std::string(cluster), form});
    }
    return ids;
}

std::optional<PrintedId> plain_id(const std::vector<PrintedId>& ids) {
    if (const auto id = std::ranges::find(ids, PrintedId::certain, &PrintedId::form); id != ids.end()) return *id;
    if (std::ranges::count(ids, PrintedId::bare, &PrintedId::form) != 1) return std::nullopt;
    return *std::ranges::find(ids, PrintedId::bare, &PrintedId::form);
}

std::optional<std::string> submitted_id(std::string_view output) {
    const auto id = plain_id(printed_ids(output));
    return id ? std::optional(id->number) : std::nullopt;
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
