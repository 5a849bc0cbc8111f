#include "common/sbatch_reply.hpp"

#include "policy/text.hpp"

#include <algorithm>
#include <array>

namespace sfit {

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

bool suggests_lost_contact(std::string_view errors) {
    // Between them these words cover Slurm's protocol errors and the socket errors of the C library.
    constexpr std::array doubts{"timed out",
                                "timeout",
                                "socket",
                                "connect",
                                "communication",
                                "message",
                                "bytes were",
                                "contact",
                                "protocol",
                                "transport",
                                "broken pipe",
                                "network is",
                                "route to",
                                "host is",
                                "interrupted",
                                "input/output",
                                "temporarily",
                                "file descriptor",
                                "incompatible versions"};
    const std::string lowered = lower_case(errors);
    return std::any_of(doubts.begin(), doubts.end(), [&](const char* doubt) { return contains(lowered, doubt); });
}

bool definitely_refused(std::string_view errors, bool waited_for_job) {
    bool refused = false;
    for (const std::string_view line : split(errors, '\n')) {
        const bool by_controller = contains(line, "Batch job submission failed");
        const bool by_sbatch = line.starts_with("sbatch: error: ") || line.starts_with("sbatch: fatal: ");
        // Under --wait, other errors may come from the wait for a job that does exist.
        if (!by_controller && (!by_sbatch || waited_for_job)) continue;
        if (suggests_lost_contact(line)) return false;
        refused = true;
    }
    return refused;
}

} // namespace sfit
