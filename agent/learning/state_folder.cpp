#include "agent/learning/sync.hpp"

#include "agent/slurm/site_query.hpp"
#include "common/os/files.hpp"
#include "common/os/slurm_command.hpp"

#include <filesystem>

namespace sfit {
namespace {

StatePaths folder_beside(const StatePaths& paths, const std::string& cluster) {
    return {path_in(folder_of(paths.folder), folder_name(lower_case(cluster)))};
}

/// Moves what the wrapper has left in `from`, which has no history, and leaves a link in its place. If a record
/// arrives meanwhile the folder stays, and the next call tries again.
void replace_by_link(const StatePaths& from, const StatePaths& into) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    make_folder(into.folder);
    // As the wrapper writes them: the record goes last.
    for (const auto entry : {&StatePaths::saved, &StatePaths::followed, &StatePaths::spool}) {
        for (const std::string& name : list_folder((from.*entry)())) {
            make_folder((into.*entry)());
            fs::rename(path_in((from.*entry)(), name), path_in((into.*entry)(), name), ignored);
        }
        fs::remove((from.*entry)(), ignored);
    }
    for (const std::string& spare : {from.last_sync(), from.agent_log(), from.agent_starting(), from.check_starting()})
        fs::remove(spare, ignored);
    fs::remove(from.folder, ignored);
    fs::create_directory_symlink(base_name(into.folder), from.folder, ignored);
}

} // namespace

bool find_cluster(const Config& config) {
    if (!config.cluster.empty() || local_cluster_name() != unnamed_cluster) return true;
    const std::string name = config_value(try_slurm({"scontrol", "show", "config"}).value_or(""), "ClusterName");
    if (name.empty()) return false;
    const StatePaths own = state_paths(config);
    const StatePaths named = folder_beside(own, name);
    if (resolved_path(own.folder) == resolved_path(named.folder)) return true;
    require_private(named.folder);
    if (!modified_at(named.history()))
        replace_by_link(named, own);
    else if (!modified_at(own.history()))
        replace_by_link(own, named);
    return true;
}

std::optional<std::string> separate_folder(const StatePaths& paths, const std::string& cluster) {
    const StatePaths named = folder_beside(paths, cluster);
    const bool apart = base_name(paths.folder) == unnamed_cluster && modified_at(named.history()) &&
                       resolved_path(named.folder) != resolved_path(paths.folder);
    return apart ? std::optional(named.folder) : std::nullopt;
}

} // namespace sfit
