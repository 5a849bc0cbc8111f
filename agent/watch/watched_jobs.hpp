#pragma once

#include "agent/store/watch_table.hpp"
#include "agent/watch/looks.hpp"
#include "policy/watch/job_matching.hpp"

namespace sfit {

struct JobScript;

using Log = std::function<void(const std::string&)>;

/// The watched tasks of arrays that were waiting for their first start, when the queue was read.
struct UnstartedTasks {
    Instant seen;
    std::set<std::pair<std::string, std::string>> ids; ///< each with its watch's token first
};

/// The open watches beside the queue as it was last read. It writes to the history, and cannot act on the cluster.
struct WatchedJobs {
    Store& store;
    std::vector<Watch> watches;
    std::function<Instant()> now;
    Log log = [](const std::string& /*line*/) {};
    Queue queue;
    bool eventful = false;              ///< something happened, so look again soon
    std::set<std::string> unfinished;   ///< the tokens of watches for which a step must be tried again
    std::set<std::string> undecided;    ///< likewise, whose owner may have just submitted them again
    std::set<std::string> awaiting_kin; ///< likewise, whose node may yet be blamed as other jobs of their script end
    std::set<const Task*> vanished;     ///< from the queue, sooner than a job that has ended can
    std::map<std::string, WorkKey> plain_work; ///< by id, that of plain sbatch's jobs, as far as it has been asked for
    std::map<std::string, std::shared_ptr<const JobScript>> scripts; ///< by the name of their copy
    std::optional<Looks> loaded_looks;

    const QueuedJob* entry(TaskRef ref) const { return job_of(queue, *ref.watch, *ref.task); }
    bool is_pending(TaskRef ref) const { return entry(ref) != nullptr && entry(ref)->pending(); }
    /// Its job, if that is still the failed attempt which was last decided on, and so can be requeued.
    const QueuedJob* failed_entry(TaskRef ref) const;

    /// What a new job for the task would be made from, with its owner's added options. Nothing if there is no copy.
    std::optional<SavedJob> saved_job(TaskRef ref) const;
    /// Null if there is no copy that can be read.
    std::shared_ptr<const JobScript> script_of(TaskRef ref);
    Looks& looks() { return loaded_looks ? *loaded_looks : loaded_looks.emplace(store.paths(), "agent"); }

    template <typename... Phases> TaskRefs tasks_in() {
        TaskRefs refs;
        for (Watch& watch : watches)
            for (Task& task : watch.tasks)
                if (task.is<Phases...>()) refs.push_back({&watch, &task});
        return refs;
    }

    /// Checks that the phase can follow, saves the task, and tells the news or how the task ended.
    void transition(TaskRef ref, TaskPhase next, const std::string& news = "");
    void give_up(TaskRef ref, const StopReason& why) { transition(ref, Failed{{why}}); }
    /// For a change within a phase.
    void save(TaskRef ref, const std::string& news = "");
    /// Adds an event for `sfit why`; lines after its first are details.
    void tell(TaskRef ref, const std::string& text, bool verbose = false);
    /// The same, for the whole submission.
    void tell(const Watch& watch, const std::string& text);
};

} // namespace sfit
