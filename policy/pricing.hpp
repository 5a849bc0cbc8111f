#pragma once

#include "policy/forecast.hpp"

namespace sfit {

/// What a limit can cost, in units of the job's own reservation as the user requested it.
struct Prices {
    double failure = 0;   ///< any death at the limit
    double cut_kill = 0;  ///< in addition, when the user's own limit would have sufficed
    double lost_work = 0; ///< in addition, if such a kill came after the whole requested time
    Resource resource = Resource::time;
};

/// Kills grow dearer while a user's record exceeds the budget, and cheaper while it stays below.
Prices prices_for(const Job& job, Resource resource, const Ledger& ledger, double kill_budget);

/// The limit between `lowest` and `highest` with the least expected cost; the request itself is a candidate.
double cheapest_limit(const Forecast& forecast, const Prices& prices, double lowest, double highest);

} // namespace sfit
