#pragma once

#include "policy/sizing.hpp"

namespace sfit {

/// What a user allows sfit to spend on one job, or on one task of an array.
struct Caps {
    int attempts = 5;          ///< the first one included
    double boost = 32;         ///< over the user's own request
    double core_hours = 10000; ///< reserved by all retries together
};

/// A job that has just died, and may be retried.
struct Predicament {
    Run failed;
    double retry_core_hours = 0; ///< reserved by earlier retries
    PerResource<Bounds> bounds = unbounded;
    Caps caps;
};

struct Decision {
    std::optional<Resources> limits; ///< of the next attempt, if there is to be one
    std::string reason;              ///< why there is not
};

Decision decide_recovery(const Model& model, const History& history, const Predicament& predicament);

} // namespace sfit
