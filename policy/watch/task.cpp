#include "policy/watch/task.hpp"

namespace sfit {

bool Task::enter(TaskPhase next) {
    if ((is_in<Watching>(next) && !is<Requeueing, Replacing, Releasing, Away>()) ||
        (is_in<Requeueing, Away>(next) && !is<Watching, Away, Failed>()) ||
        (is_in<Replacing>(next) && !is<Watching, Requeueing, Releasing>()) ||
        (is_in<Resubmitting>(next) && !is<Watching, Requeueing, Replacing, Away, Failed>()) ||
        (is_in<Releasing>(next) && !is<Resubmitting>()))
        return false;
    phase = std::move(next);
    // A plain `exit 1` at the first attempt is neither a rescue nor a surrender.
    if (attempt > 1 && is<Completed, Failed>()) ended()->notice_due = true;
    return true;
}

Ended* Task::ended() {
    const auto base = []<typename Phase>(Phase& own) -> Ended* {
        if constexpr (std::is_base_of_v<Ended, Phase>) return &own;
        return nullptr;
    };
    return std::visit(base, phase);
}

std::string_view Task::state_name() const {
    return std::array{"watching", "retrying",  "retrying",  "retrying", "completed",
                      "failed",   "cancelled", "forgotten", "away",     "retrying"}
        .at(phase.index());
}

} // namespace sfit
