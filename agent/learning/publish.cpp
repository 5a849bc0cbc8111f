#include "agent/learning/publish.hpp"

#include "agent/store/run_table.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/state/snapshot.hpp"
#include "common/state/unended.hpp"
#include "policy/replay/timeline.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

/// Spares the wrapper from asking accounting about the jobs whose ends the snapshot now has.
void forget_ended(Store& store) {
    constexpr size_t most_kept = 1000;
    constexpr std::chrono::days longest_kept{30};
    const StatePaths& paths = store.paths();
    const std::vector<UnendedJob> jobs = unended_in(paths.unended());
    const LastLook look = read_last_look(paths.last_look());
    const auto is_learned = [&](const UnendedJob& job) {
        const std::vector<Run> runs = runs_of_submission(store, job.token, job.job_id);
        std::set<std::string_view> tasks;
        for (const Run& run : runs) tasks.insert(run.id);
        // A task that was cancelled before it started leaves no run.
        const auto is_own = [&](const Run& run) { return array_id(run.id) == job.job_id; };
        return std::ssize(tasks) >= job.tasks ||
               (holds(look.over, job.token) && std::ssize(runs) >= std::ranges::count_if(look.runs, is_own));
    };
    for (size_t i = 0; i < jobs.size(); ++i)
        if (i + most_kept < jobs.size() || jobs.back().submitted - jobs[i].submitted > longest_kept ||
            is_learned(jobs[i]))
            remove_file(path_in(paths.unended(), jobs[i].name));
}

Site site_for_wrapper(Store& store) {
    Site site = stored_site(store);
    site.nodes.clear();
    return site;
}

} // namespace

bool snapshot_is_usable(const StatePaths& paths) {
    try {
        return read_snapshot(paths.snapshot()).has_value();
    } catch (const Error&) {
        return false;
    }
}

void publish_site(Store& store) {
    if (!snapshot_is_usable(store.paths())) return;
    Snapshot snapshot = read_snapshot(store.paths().snapshot()).value();
    snapshot.site = site_for_wrapper(store);
    store.require_lease();
    replace_file(store.paths().snapshot(), encode_snapshot(snapshot));
}

void publish_snapshot(Store& store, const Model& model, const Config& config) {
    Snapshot snapshot{.model = model, .site = site_for_wrapper(store)};
    snapshot.history =
        scored_history(snapshot.model, load_runs(store, Whose::own, runs_considered), config.kill_budget);
    snapshot.history.compact();
    note_retries(snapshot.history, load_open_watches(store));
    store.require_lease();
    replace_file(store.paths().snapshot(), encode_snapshot(snapshot));
    forget_ended(store);
}

} // namespace sfit
