#include "common/config/config.hpp"

#include "common/config/paths.hpp"
#include "common/config/toml_file.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"

#include <map>
#include <set>

namespace sfit {

void apply_config_text(Config& config, std::string_view toml, const std::string& file_name) {
    std::map<int, std::vector<TomlEntry>> tables;
    for_each_entry(toml, file_name, [&](const TomlEntry& entry) {
        if (entry.key.starts_with(target_table)) return tables[entry.table_line].push_back(entry);
        for (const Setting& setting : settings())
            if (!setting.key.empty() && setting.key == entry.key) return setting.set(config, entry.value);
        throw Error("unknown key{}", suggestion(entry.key, config_keys()));
    });
    std::set<std::string> names;
    for (const auto& [line, entries] : tables) {
        TargetConfig target = read_target(entries, file_name);
        if (!names.insert(target.name).second)
            throw Error("{}:{}: there are two targets named {}", file_name, line, target.name);
        // The user's replaces the site's.
        std::erase_if(config.targets, [&](const TargetConfig& other) { return other.name == target.name; });
        config.targets.push_back(std::move(target));
    }
}

Config load_config_files() {
    constexpr size_t largest_config = 1 << 20;
    Config config;
    for (const std::string& folder : config_folders()) {
        const std::string path = folder + "/config.toml";
        if (const auto text = read_file(path, largest_config)) apply_config_text(config, *text, path);
    }
    return config;
}

void require_target(const Config& config, const std::string& name) {
    Words names;
    for (const TargetConfig& target : config.targets) names.push_back(target.name);
    if (names.empty()) throw Error("there is no [[cloud.target]] in the config; see sfit.toml(5)");
    if (!name.empty() && !holds(names, name))
        throw Error("there is no target named {}{}", printable(name), suggestion(name, names));
}

Config load_config() {
    Config config = load_config_files();
    apply_environment(config);
    return config;
}

} // namespace sfit
