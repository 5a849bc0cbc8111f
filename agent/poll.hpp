#pragma once

#include "agent/notices/notify.hpp"
#include "agent/slurm/cluster.hpp"
#include "agent/store/store.hpp"
#include "agent/watch/open_trips.hpp"
#include "common/config/paths.hpp"
#include "policy/ending/diagnosis.hpp"

namespace sfit {

/// What stays the same from one poll to the next.
struct AgentServices {
    Cluster& cluster;
    Model model;
    LogReader signatures;
    Config config;
    Log log;
    std::shared_ptr<Connections> connections = std::make_shared<Connections>(cluster);
    std::shared_ptr<Notifier> notifier = std::make_shared<Notifier>();
    std::shared_ptr<UnstartedTasks> unstarted = std::make_shared<UnstartedTasks>();
};

struct PollResult {
    bool eventful = false;
    bool has_work = false;
    bool settled = false; ///< nothing more can happen until a job ends
    Seconds min_job_age{300};
    std::string trouble; ///< what did not answer, if anything
};

/// One look at the cluster, and all that follows from it. The number of queries does not depend on
/// the number of jobs. Each step does what is still to do, so a poll that is cut short is finished by the next.
PollResult poll_once(Store& store, const AgentServices& services);

/// Only the part of a poll that undoes changes which keep a job from starting. Returns whether any is still pending.
bool check_once(Store& store, const AgentServices& services);

/// Posts a sentinel behind each watched job in the queue that has none. If there is work that no
/// job's end will bring a sentinel to, and `unsettled` says so, posts one that starts at once.
void post_missing_sentinels(Store& store, Cluster& cluster, const Config& config, bool unsettled);

struct AgentOptions {
    bool once = false;
    bool stay = false;       ///< even with nothing to watch
    bool sentinel = false;   ///< inside a sentinel job
    bool check = false;      ///< only for a minute, and only that changed jobs can start
    bool background = false; ///< started by sfit itself, with its output going to the log
};

/// Polls until nothing is left to watch. Returns the exit status.
int run_agent(const StatePaths& paths, const AgentOptions& options);

/// Starts the agent if it has work and is not alive. Never fails.
void revive_agent();

} // namespace sfit
