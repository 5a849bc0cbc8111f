#include "agent/commands/commands.hpp"
#include "agent/commands/taken_job.hpp"
#include "agent/learning/publish.hpp"
#include "agent/learning/sync.hpp"
#include "agent/output/console.hpp"
#include "agent/retry/watched_jobs.hpp"
#include "agent/slurm/slurm_cluster.hpp"
#include "common/os/system.hpp"
#include "policy/watch/adoption.hpp"
#include "policy/watch/eligibility.hpp"

namespace sfit {
namespace {

void watch_job(Store& store, Cluster& cluster, const std::string& text) {
    Queue queue = cluster.queue();
    const TakenJob job = take_job(store, cluster, stored_site(store), queue, text);
    WatchedJobs jobs{.store = store, .watches = {job.watch}, .now = now, .queue = std::move(queue)};
    Watch& watch = jobs.watches[0];
    const TaskRefs named = job.named_tasks(watch);
    TaskRefs live = named;
    std::erase_if(live, [&](TaskRef ref) {
        return ref.task->ended() != nullptr && (jobs.entry(ref) == nullptr || jobs.entry(ref)->has_ended());
    });
    if (live.empty()) throw Error("job {} has ended; `sfit retry {}` runs it again if it failed", text, text);
    const Eligibility eligibility = eligibility_of(watch.record);
    if (!eligibility.retried()) throw Error("job {} is not watched, because {}", text, eligibility.no_retry);
    if (!job.saved && std::ranges::none_of(live, [](TaskRef ref) { return ref.task->was_requeueable; }))
        throw Error("job {} is not watched: Slurm will not requeue it, and it cannot be submitted again, because {}",
                    text, job.doubt);

    std::erase_if(live,
                  [&](TaskRef ref) { return jobs.entry(ref) == nullptr || !opt_in(*ref.task, *jobs.entry(ref)); });
    if (live.empty()) return fmt::print("{} is watched already\n", named_job(text, job.watch.record.job.identity.name));
    store.transact([&] {
        keep_job(store, job, watch);
        jobs.tell(watch, "you asked for it to be watched");
    });
    fmt::print("{} is watched, and will run again from its first line if it runs out of memory or time\n",
               named_job(text, job.watch.record.job.identity.name));
    for (const std::string& note : eligibility.notes()) fmt::print("  {}\n", printable(note));
    if (!job.script_note.empty()) fmt::print("  {}\n", job.script_note);
    if (!job.saved) fmt::print("  it can be retried only in place, and not as a new job, because {}\n", job.doubt);
    if (job.saved && !job.was_saved) fmt::print("  if a retry must be a new job, that gets your present environment\n");
    if (const auto failed = std::ranges::count_if(named, [](TaskRef ref) { return ref.task->is<Failed>(); });
        failed > 0)
        fmt::print("  {} failed already; `sfit retry {}` runs {} again\n", counted(failed, "task"), text,
                   failed > 1 ? "them" : "it");
}

} // namespace

int watch_command(const Words& jobs) {
    const Config config = load_config();
    find_cluster(config);
    const StatePaths paths = state_paths(config);
    SlurmCluster cluster(paths.saved());
    const auto store = open_with_site(paths, cluster, config);
    int status = 0;
    for (const std::string& job : jobs) {
        try {
            watch_job(*store, cluster, job);
        } catch (const Error& error) {
            warn(error.what());
            status = 1;
        }
    }
    return status;
}

} // namespace sfit
