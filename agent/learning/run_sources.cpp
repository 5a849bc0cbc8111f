#include "agent/learning/run_sources.hpp"

#include "agent/accounting/saved_log.hpp"
#include "agent/output/console.hpp"
#include "agent/slurm/site_query.hpp"
#include "agent/slurm/slurm_cluster.hpp"
#include "agent/store/run_table.hpp"
#include "common/os/system.hpp"
#include "policy/replay/timeline.hpp"

#include <algorithm>

namespace sfit {

std::vector<Run> stored_runs(const Config& config, bool everyone) {
    const auto store = Store::open_to_read(state_paths(config));
    if (!store) return {};
    return load_runs(*store, everyone ? Whose::everyone : Whose::own, std::numeric_limits<std::int64_t>::max());
}

std::vector<Run> everyones_runs(Instant from) {
    SlurmCluster cluster("");
    const MemoryAccounting accounting = parse_site({ask_slurm({"scontrol", "show", "config"})}).memory;
    constexpr std::chrono::days window{1};
    std::map<std::pair<std::string, Instant>, Run> runs; // a job that spans midnight is in two windows
    Progress progress("reading accounting");
    const Instant until = now();
    for (Instant end = until + Seconds(1); end > from; end -= window) {
        for (const JobRecord& record : cluster.ask_in_windows("--allusers", std::max<Instant>(from, end - window), end))
            if (const auto ending = recorded_ending(record, accounting))
                runs.try_emplace({record.id, record.submitted}, run_of(record, *ending, accounting));
        progress.show(static_cast<double>((until - end).count()) / static_cast<double>((until - from).count() + 1));
    }
    std::vector<Run> list;
    list.reserve(runs.size());
    for (auto& entry : runs) list.push_back(std::move(entry.second));
    return list;
}

std::vector<Run> jobs_to_study(const std::string& log, const Config& config, bool soft_limits) {
    std::vector<Run> runs = log.empty() ? whole_jobs(stored_runs(config, false)) : read_runs(log, soft_limits);
    if (runs.empty() && log.empty()) throw Error("your history has no job yet; `sfit sync` fetches your past jobs");
    if (runs.empty()) throw Error("{} has no job that ran", log);
    std::ranges::stable_sort(runs, [](const Run& a, const Run& b) { return a.job.submitted < b.job.submitted; });
    return runs;
}

} // namespace sfit
