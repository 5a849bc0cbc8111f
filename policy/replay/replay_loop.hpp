#pragma once

#include "policy/replay/replay.hpp"

#include <memory>

namespace sfit {

/// Whoever sets the limits in a replay. Jobs are named by their place in the log.
class Decider {
public:
    virtual ~Decider() = default;

    virtual Decisions submitted(size_t index, const Run& logged) = 0;
    virtual void ended(size_t index, const Run& attempt) = 0;
    /// Called after ended() for an attempt that was killed. Nothing means no retry.
    virtual std::optional<Resources> retry(size_t index, const Run& attempt) = 0;
};

/// It refers to the model.
std::unique_ptr<Decider> sfit_decider(const Model& model, const ReplayRules& rules);

std::vector<Decisions> run_replay(Decider& decider, const std::vector<Run>& runs,
                                  const std::function<void(double)>& progress);

} // namespace sfit
