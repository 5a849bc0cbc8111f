#pragma once

#include "agent/store/store.hpp"
#include "common/config/target_config.hpp"
#include "policy/slurm/accounting.hpp"

#include <list>

namespace sfit {

/// The numbers are stored. docs/migration.md draws the order.
enum class Leg {
    staging,
    staged,
    submitting, ///< the job may exist
    running,    ///< or waiting there
    fetching,
    closing, ///< the task has moved on; the target has yet to be tidied
    closed,
    in_place, ///< in a partition of the cluster itself, where the task is watched like any other
};

/// One attempt at a task on a target, and what it costs. A token is submitted under once at most.
struct Trip {
    std::string token;
    std::string submission; ///< its token
    int number = -1;        ///< the task's
    TargetConfig target;    ///< as it was, so that a change to the config strands no job
    Leg leg = Leg::staging;
    Instant decided;
    Instant leg_began;

    Resources limits;
    double core_hours = 0; ///< counted toward the job's cap
    double per_hour = 0;
    double charge = 0; ///< the worst case, until it is settled
    bool settled = false;
    TripResult result;

    bool was_pending = false; ///< moved by hand; the job at home has to be cancelled first
    bool cancel_sent = false;
    bool vacated = false;

    Words outputs;
    std::string remote_id;
    std::optional<JobRecord> ending;
    std::string reason; ///< the target's own words on the ending
    Instant missing_since;

    bool withdrawn = false;
    std::string given_up;  ///< why sfit has cancelled it there
    bool in_doubt = false; ///< a submission went unanswered, and may yet arrive
    bool keep_files = false;

    std::string trouble;
    Instant troubled_since;
    Instant next_look;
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
