#include "policy/recovery.hpp"

#include "policy/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sfit {

Decision decide_recovery(const Model& model, const History& history, const Predicament& predicament) {
    const Run& failed = predicament.failed;
    const Caps& caps = predicament.caps;
    if (failed.attempt >= caps.attempts)
        return {.reason = fmt::format("the cap of {} is reached", counted(caps.attempts, "attempt"))};

    Resources limits = failed.granted;
    if (const auto resource = exhausted(failed.ending)) {
        const double request = failed.job.request[*resource];
        const Bounds& bounds = predicament.bounds[*resource];
        if (bounds.fixed || request <= 0)
            return {.reason = fmt::format("its {} is not sfit's to change", name_of(*resource))};
        const double bound = std::max(evidence_of(failed, *resource).amount, limits[*resource]);
        const Forecast forecast =
            forecast_need(model, failed.job, *resource, history.relatives(failed.job), history.ledger());
        const double likely = forecast.quantile(1 - 0.2 * forecast.chance_above(bound));
        const double wanted = std::max(request, std::clamp(likely, 2 * bound, 4 * bound));
        const double limit = bounds.cap(std::min(bounds.round_up(wanted), request * caps.boost));
        if (limit <= bound) return {.reason = fmt::format("no more {} is allowed", name_of(*resource))};
        limits.set(*resource, limit);
    }
    if (predicament.retry_core_hours + failed.job.cpus * limits[Resource::time] / 3600 > caps.core_hours)
        return {.reason = fmt::format("a retry would pass the cap of {:g} core-hours", caps.core_hours)};
    return {.limits = limits};
}

} // namespace sfit
