#include "agent/accounting/saved_log.hpp"
#include "agent/commands/commands.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/learning/sync.hpp"
#include "agent/output/console.hpp"
#include "agent/slurm/slurm_cluster.hpp"
#include "agent/store/pruning.hpp"
#include "common/os/system.hpp"

#include <set>

namespace sfit {
namespace {

struct Counts {
    std::int64_t jobs = 0;
    std::int64_t added = 0;
    std::int64_t own = 0;
    std::int64_t not_run = 0;
    std::set<std::string> users;
};

void import_file(Store& store, const std::string& path, const ImportOptions& options) {
    const std::string me = options.user.empty() ? user_name() : options.user;
    // How the site that wrote the log measured memory is not known.
    Site site = stored_site(store);
    site.memory = {.page_cache = !options.no_page_cache, .soft_limits = options.soft_limits};
    Counts counts;
    store.transact([&] {
        const std::int64_t last_row = last_run_row(store);
        RunIntake intake(store, site);
        const SkippedRows skipped_rows = read_saved_log(path, options.soft_limits, [&](JobRecord&& record) {
            const auto ending = recorded_ending(record);
            ++(ending ? counts.jobs : counts.not_run);
            if (!ending) return;
            const bool own = record.user == me || record.user.empty();
            counts.own += own ? 1 : 0;
            counts.users.insert(record.user);
            counts.added += intake.add(record, *ending, own) ? 1 : 0;
            if (counts.jobs % 20000 == 0) store.require_lease();
        });
        report_skipped_rows(path, skipped_rows);
        if (counts.jobs == 0 && skipped_rows.skipped > 0) throw Error("{} has no job that can be read", path);
        // One person's log is the importer's, whatever they are called on that cluster.
        if (counts.users.size() == 1 && counts.own == 0 && options.user.empty()) {
            own_runs_after(store, last_row);
            counts.own = counts.jobs;
        }
    });
    fmt::print("{}: {}, {} new", path, counted(counts.jobs, "job"), counts.added);
    if (counts.own != counts.jobs)
        fmt::print("; {}, and {} of the jobs are yours", counted(std::ssize(counts.users), "user"), counts.own);
    if (counts.not_run > 0) fmt::print("; left out {} that had not run or not ended", counts.not_run);
    fmt::print("\n");
    if (counts.own == 0 && counts.jobs > 0)
        warn(fmt::format("forecasts use only your own jobs, and the log has none by {}; --user names you",
                         printable(me)));
}

} // namespace

int import_command(const ImportOptions& options) {
    const Config config = load_config();
    const bool on_a_cluster = find_cluster(config);
    const StatePaths paths = state_paths(config);
    const auto store = Store::open_to_write(paths);
    drain_spool(*store);
    int status = 0;
    for (const std::string& path : options.files) {
        try {
            import_file(*store, path, options);
        } catch (const Error& error) {
            warn(error.what());
            status = 1;
        }
    }
    store->transact([&] {
        if (const int dropped = prune_runs(*store, config.most_runs); dropped > 0)
            warn(fmt::format("the history keeps {} runs (history.max_runs), so {} were dropped", config.most_runs,
                             dropped));
    });
    try {
        SlurmCluster cluster(paths.saved());
        if (on_a_cluster) refresh_site(*store, cluster, Minutes(30));
    } catch (const Error& error) {
        warn(fmt::format("the cluster's limits are not known yet: {}", error.what()));
    }
    publish_snapshot(*store, load_model(paths), config);
    return status;
}

} // namespace sfit
