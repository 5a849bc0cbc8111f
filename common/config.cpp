#include "common/config.hpp"

#include "common/error.hpp"
#include "common/files.hpp"
#include "common/paths.hpp"
#include "common/toml_file.hpp"

namespace sfit {

void apply_config_text(Config& config, std::string_view toml, const std::string& file_name) {
    for_each_entry(toml, file_name, [&](const TomlEntry& entry) {
        for (const Setting& setting : settings())
            if (!setting.key.empty() && setting.key == entry.key) return setting.set(config, entry.value);
        throw Error("unknown key{}", suggestion(entry.key, config_keys()));
    });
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

Config load_config() {
    Config config = load_config_files();
    apply_environment(config);
    return config;
}

} // namespace sfit
