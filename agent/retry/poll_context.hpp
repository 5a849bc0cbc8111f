#pragma once

#include "agent/slurm/cluster.hpp"
#include "agent/store/store.hpp"
#include "agent/store/trip.hpp"
#include "agent/store/watch.hpp"
#include "agent/targets/connections.hpp"
#include "policy/recovery/diagnosis.hpp"

namespace sfit {

/// What stays the same from one poll to the next.
struct AgentServices {
    Cluster& cluster;
    Model model;
    std::vector<Signature> signatures;
    Config config;
    std::function<void(const std::string&)> log;
    std::shared_ptr<Connections> connections = std::make_shared<Connections>(cluster);
};

struct TaskRef {
    Watch* watch;
    Task* task;
};
using TaskRefs = std::vector<TaskRef>;

/// One poll's view of the world. Each step looks at how things stand and does what is still to do,
/// so a poll that is cut short anywhere is finished by the next.
class Round {
public:
    Round(Store& history, const AgentServices& toolkit);

    Store& store;
    const AgentServices& tools;
    Cluster& cluster;
    Site site;
    std::vector<Watch> watches;
    std::list<Trip> trips;
    Queue queue;
    bool eventful = false; ///< something happened, so look again soon
    bool learned = false;  ///< the snapshot is out of date

    void read_queue() { queue = cluster.queue(); }

    /// The task's job in the queue, unless its id now belongs to another job.
    const QueuedJob* entry(const Watch& watch, const Task& task) const;

    /// Its job, if that is still the failed attempt which was last decided on, and so can be requeued.
    const QueuedJob* failed_entry(TaskRef ref) const;

    TaskRefs tasks_in(TaskState state);

    void save(TaskRef ref);
    /// Adds an entry to the job's events; lines after its first are details.
    void tell(TaskRef ref, const std::string& text);
    /// The same, for the whole submission.
    void tell(const Watch& watch, const std::string& text);
    void conclude(TaskRef ref, TaskState state, const std::string& outcome);
};

/// Whether a retry with these limits keeps the job, which is `queued` unless the controller has forgotten it.
TaskState retry_state(const SubmissionRecord& record, const Task& task, const QueuedJob* queued,
                      const Resources& limits);

Words slurm_ids(const TaskRefs& refs);

/// "200M and 0:10:00", in the job's own form of memory.
std::string describe_limits(const SubmissionRecord& record, const Resources& limits);

} // namespace sfit
