#pragma once

#include "policy/recovery/retry_choice.hpp"

#include <functional>

namespace sfit {

/// The simple rules that sfit is compared with. Each doubles whatever ran out after a kill.
enum class Baseline { last_two, percentile_90, largest_share, doubling };
inline constexpr std::array all_baselines{Baseline::doubling, Baseline::last_two, Baseline::percentile_90,
                                          Baseline::largest_share};
std::string_view name_of(Baseline baseline);

struct ReplayRules {
    Mode mode = Mode::protect;
    bool retry = false;
    double kill_budget = 0.01;
    Caps caps;
};

/// What was decided for one logged job.
struct Decisions {
    std::vector<Resources> attempts;
    Chances chances{};
};

/// What an attempt at these limits does with a job that is known to have completed.
struct Trial {
    std::optional<Resource> ran_out;
    double seconds = 0;
};
Trial try_limits(const Run& logged, const Resources& limits);

/// Runs usable_runs() through the wrapper's and the agent's policy in a closed loop: each decision
/// sees only what Slurm would have shown of the attempts that had ended. `progress` gets 0 to 1, on the
/// caller's thread. Users share no history, so the number of `threads` changes no decision.
std::vector<Decisions> replay(const Model& model, const std::vector<Run>& runs, const ReplayRules& rules,
                              const std::function<void(double)>& progress, size_t threads = 1);

std::vector<Decisions> replay(Baseline baseline, const std::vector<Run>& runs);

} // namespace sfit
