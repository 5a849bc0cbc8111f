#include "agent/learning/publish.hpp"

#include "agent/store/run_table.hpp"
#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/state/snapshot.hpp"
#include "policy/replay/timeline.hpp"

namespace sfit {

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
    snapshot.site = stored_site(store);
    store.require_lease();
    replace_file(store.paths().snapshot(), encode_snapshot(snapshot));
}

void publish_snapshot(Store& store, const Model& model, const Config& config) {
    Snapshot snapshot{.model = model, .site = stored_site(store)};
    snapshot.history =
        scored_history(snapshot.model, load_runs(store, Whose::own, runs_considered), config.kill_budget);
    snapshot.history.compact();
    note_retries(snapshot.history, load_open_watches(store));
    store.require_lease();
    replace_file(store.paths().snapshot(), encode_snapshot(snapshot));
}

} // namespace sfit
