#pragma once

#include "policy/forecast/need.hpp"

namespace sfit {

/// What a kill costs besides the rerun, in units of the job's own reservation as the user requested it.
struct Prices {
    double kill = 0;
    double work = 0; ///< if all of the requested time is lost
    /// The factors on each for a kill that the request would have spared, by the harm that cuts have done so far.
    double kill_by_cut = 1;
    double work_by_cut = 1;
};

Prices prices_for(const Job& job, Resource resource, const UserStats& user_stats, double kill_budget);

/// The limit between `lowest` and `highest` with the least expected cost; the request itself is a candidate.
double cheapest_limit(const Forecast& forecast, Resource resource, const Prices& prices, double lowest, double highest);

} // namespace sfit
