#include "common/config/paths.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <unistd.h>

namespace sfit {
namespace {

/// Empty if there is no home.
std::string user_folder(const char* xdg_variable, const std::string& under_home) {
    if (const std::string home = variable_or_empty("SFIT_HOME"); !home.empty())
        return home.starts_with('/') ? home : path_in(current_directory(), home);
    if (const std::string xdg = variable_or_empty(xdg_variable); xdg.starts_with('/')) return xdg + "/sfit";
    const std::string home = variable_or_empty("HOME");
    return home.starts_with('/') ? fmt::format("{}/{}/sfit", home, under_home) : "";
}

std::string cluster_name_in(const std::string& path, int includes_left) {
    constexpr size_t largest_conf = 64 << 20;
    if (access(path.c_str(), R_OK) != 0) return {};
    const std::string conf = read_file(path, largest_conf).value_or("");
    Words includes;
    for (std::string_view rest = conf; !rest.empty();) {
        std::string_view line = take_until(rest, '\n');
        line = trim(take_until(line, '#'));
        const std::string start = lower_case(line.substr(0, 11));
        if (start.starts_with("include ")) includes.emplace_back(trim(line.substr(8)));
        if (start != "clustername") continue;
        take_until(line, '=');
        if (const auto words = split_words(line); !words.empty()) return lower_case(words[0]);
    }
    for (const std::string& include : includes)
        if (auto name = includes_left > 0 ? cluster_name_in(path_in(folder_of(path), include), includes_left - 1) : "";
            !name.empty())
            return name;
    return {};
}

} // namespace

std::string users_config_folder() { return user_folder("XDG_CONFIG_HOME", ".config"); }

Words config_folders() {
    static const std::string prefix = folder_of(folder_of(own_executable()));
    Words folders{"/etc/sfit"};
    if (prefix != "/usr" && prefix != "/") folders.push_back(prefix + "/etc/sfit");
    if (auto folder = users_config_folder(); !folder.empty()) folders.push_back(std::move(folder));
    return folders;
}

std::string share_folder() { return folder_of(folder_of(own_executable())) + "/share/sfit"; }

std::string local_cluster_name() {
    Words candidates{"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf",
                     "/run/slurm/conf/slurm.conf"};
    if (const auto conf = variable("SLURM_CONF")) candidates = {*conf};
    for (const std::string& path : candidates)
        if (auto name = cluster_name_in(path, 2); !name.empty()) return name;
    return lower_case(variable("SLURM_CLUSTER_NAME").value_or(std::string(unnamed_cluster)));
}

std::string folder_name(std::string cluster) {
    for (char& c : cluster)
        if (!is_letter(c) && !is_digit(c) && c != '-') c = '_';
    return cluster;
}

StatePaths state_paths(const Config& config) {
    const std::string base = user_folder("XDG_STATE_HOME", ".local/state");
    if (base.empty()) throw Error("there is no folder for state: set HOME or SFIT_HOME");
    StatePaths paths{path_in(base, folder_name(config.cluster.empty() ? local_cluster_name() : config.cluster))};
    require_private(paths.folder);
    return paths;
}

} // namespace sfit
