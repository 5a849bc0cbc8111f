// Every number that was set by hand for the choice of a first limit. docs/model.md states the policy that uses them.
#pragma once

namespace sfit::numbers {

// The cost of a limit.
constexpr double kill_price = 10;        ///< in reservations of its owner's usual job
constexpr double most_kill_prices = 100; ///< the most by which a job's small size multiplies that
constexpr double work_price = 5;         ///< in multiples of the work that is lost
constexpr double work_before_oom = 0.5;  ///< the share of a run that a kill for memory loses
constexpr double budget_aim = 0.5;       ///< the share of kill_budget that cuts aim to spend
constexpr double price_response = 3;     ///< of the log of a price, to each further budget that is spent
constexpr double prior_jobs = 50;        ///< taken to be at the aim, to steady a short record
constexpr double steps_per_doubling = 6; ///< of the limits that are tried
constexpr double least_change = 1.1;     ///< a smaller factor is not worth a cut, or sizing a job again

// Inputs and parameters.
constexpr double least_step = 1.2;      ///< between two values, or two needs, that show a trend
constexpr double least_explained = 0.9; ///< of the variance of the needs, by a parameter's trend
constexpr double trend_chance = 0.03;   ///< the most that it may have of fitting so well by luck
constexpr double like_input = 1.5;      ///< the factor within which two inputs are of one size
constexpr int most_classes = 6;         ///< of the limits in one array

// Raises.
constexpr int runs_heard = 5;        ///< the latest of the nearest kind
constexpr double headroom = 1.25;    ///< over a need that has been measured
constexpr double kill_factor = 2;    ///< over a limit that was not enough
constexpr double near_limit = 0.9;   ///< the share of a limit from which a need is near it
constexpr double largest_guess = 4;  ///< times what is known, at submission and in a retry
constexpr double least_risk = 0.07;  ///< of a timeout, for a guess
constexpr double most_tasks = 0.5;   ///< the share of an array that speaks for all of it
constexpr double rare_share = 0.125; ///< of a watched family's runs, which are left to their retries
constexpr double idle_share = 0.05;  ///< of one core, below which a run seems idle

// The budget for raises of time.
constexpr double first_work = 80 * 3600; ///< the core-seconds that a new user is taken to have used
constexpr double largest_stake = 0.75;   ///< the share of the room that one submission may take
constexpr double least_return = 2;       ///< what a family's raises must save for what they spend, to go unstaked
constexpr double room_price = 10;        ///< of all the room, in reservations of the job
constexpr double longer_price = 0.1;     ///< of time beyond the request, which is billed only if it is used

// Cuts.
constexpr int runs_before_a_cut = 3;  ///< measured, and again after a cut has killed one
constexpr double memory_margin = 1.1; ///< over the largest of a few peaks, since memory is sampled
constexpr double spike_margin = 1.25; ///< over the probe's highest sample, for what it did not see or write
constexpr double time_margin = 2;     ///< over a recent run time, since the long runs of a sweep end last
constexpr double slack_kept =
    0.1; ///< the share of the slack that a cut may have to leave, as a burst may all need a little more
constexpr double filled_limit = 0.95; ///< the share of its limit at which a peak may be cut off
constexpr double jobs_per_run = 8;    ///< in flight with a cut or an unstaked raise, for each run that shows its size
constexpr double first_stake = 86400; ///< the core-seconds that cuts of time may risk before any work is done

} // namespace sfit::numbers
