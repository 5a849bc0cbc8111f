#pragma once

#include "agent/store/store.hpp"
#include "common/config/target_config.hpp"
#include "policy/watch/task.hpp"

#include <list>

namespace sfit {

/// Its inputs are being sent.
struct Staging {};
struct Staged {};
/// The job may exist on the target.
struct Submitting {
    Instant missing_since;
};
/// The job runs there, or waits.
struct Running {
    Instant missing_since;
    std::string given_up; ///< why sfit is cancelling it
};
struct Fetching {
    std::string given_up;
    std::string reason; ///< the target's own words on the ending
};
/// The task has moved on; the target has yet to be tidied.
struct Closing {
    bool keep_files = false;
};
struct Closed {};
/// In a partition of the cluster itself, where the task is watched like any other.
struct InPlace {};

/// The order is stored.
using TripPhase = std::variant<Staging, Staged, Submitting, Running, Fetching, Closing, Closed, InPlace>;

/// The task's job at home. One that is pending, because it is moved by hand, has to be cancelled first.
enum class HomeJob { ended, pending, cancel_sent, cancelled };

/// One attempt at a task on a target, and what it costs. A token is submitted under once at most.
struct Trip {
    std::string token;
    std::string submission; ///< its token
    int number = -1;        ///< the task's
    TargetConfig target;    ///< as it was, so that a change to the config strands no job
    TripPhase phase;        ///< only enter() changes it
    Instant decided;
    Instant phase_began;

    Resources limits;
    double core_hours = 0; ///< counted toward the job's cap
    double per_hour = 0;
    double charge = 0; ///< the worst case, until it is settled
    bool settled = false;
    TripResult result;

    HomeJob home_job = HomeJob::ended;
    Words outputs;
    std::string remote_id;
    std::optional<JobRecord> ending;
    bool withdrawn = false;
    bool in_doubt = false; ///< a submission went unanswered, and may yet arrive

    std::string trouble;
    Instant troubled_since;
    Instant next_look;

    template <typename... Phases> bool is() const { return is_in<Phases...>(phase); }
    /// An Error if `next` cannot follow the present phase.
    void enter(TripPhase next, Instant now);
};

/// The config's settings for the trip's target, while they are for the same place; otherwise those that it left with.
TargetConfig present_settings(const Trip& trip, const std::vector<TargetConfig>& targets);

void put_trip(Store& store, const Trip& trip);
/// Those longest due first.
std::list<Trip> load_open_trips(Store& store);

/// Replaces the reserved price by that of the time used.
void settle(Trip& trip, Seconds used);

/// Of the calendar month in UTC. A trip counts where it began, and wherever it is still unsettled.
struct Spending {
    double settled = 0;
    double reserved = 0;
};
Spending spending_in_month(Store& store, Instant at);

TargetStats target_stats(Store& store, const std::string& target, Instant at);

/// All that tells one target's settings from another's.
std::string encode(const TargetConfig& config);

} // namespace sfit
