#pragma once

#include "policy/forecast/need.hpp"

namespace sfit {

/// What a limit can cost, in units of the job's own reservation as the user requested it.
struct Prices {
    double raise_helps = 1; ///< the chance that a kill above the request can be prevented at all
    double failure = 0;     ///< such a kill, besides its rerun
    double cut_kill = 0;    ///< a kill below the request, besides its rerun
    double lost_work = 0;   ///< in addition, if that came after the whole requested time
    double large_loss = 0;  ///< and by the square of that time, since one long run can use up a budget
    Resource resource = Resource::time;

    /// Of a limit at this share of the request. `killed_by_cut` is the part of `killed` that the request would have
    /// spared.
    double cost(double share, double killed, double killed_by_cut) const;
};

/// Kills are dear for small jobs and in bursts, and lost work where the job and the cuts in flight are large beside
/// their owner's past work. Both are cheap while the record is well inside the budget, and rise steeply as it nears it.
Prices prices_for(const Job& job, Resource resource, const UserStats& user_stats, double kill_budget,
                  int cuts_in_flight);

/// The limit between `lowest` and `highest` with the least expected cost; the request itself is a candidate.
double cheapest_limit(const Forecast& forecast, const Prices& prices, double lowest, double highest);

} // namespace sfit
