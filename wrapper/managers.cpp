#include "wrapper/managers.hpp"

#include "common/config/paths.hpp"
#include "common/config/toml_file.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace sfit {
namespace {

// Built in, so that a wrapper that has lost its data files still keeps out of managers' way.
constexpr std::string_view built_in_managers =
#include "managers.toml.inc"
    ;

constexpr auto mark_keys = std::to_array<std::pair<std::string_view, Words Manager::*>>({
    {"manager.job_name", &Manager::job_names},
    {"manager.comment", &Manager::comments},
    {"manager.script", &Manager::scripts},
    {"manager.output", &Manager::outputs},
    {"manager.text", &Manager::texts},
    {"manager.variable", &Manager::variables},
});

void set_key(Manager& manager, const TomlEntry& entry) {
    Words keys{"manager.name"};
    if (entry.key == keys[0]) {
        manager.name = as_text(entry.value);
        return;
    }
    for (const auto& [key, marks] : mark_keys) {
        keys.emplace_back(key);
        if (key != entry.key) continue;
        manager.*marks = as_texts(entry.value);
        return;
    }
    throw Error("unknown key{}", suggestion(entry.key, keys));
}

} // namespace

std::vector<Manager> parse_managers(std::string_view toml, const std::string& file_name) {
    std::vector<Manager> managers;
    for (auto& [line, manager] : read_tables<Manager>(toml, file_name, "manager", set_key)) {
        const auto lacks = [&, &own = manager](const auto& key) { return (own.*key.second).empty(); };
        if (manager.name.empty() || std::ranges::all_of(mark_keys, lacks))
            throw Error("{}:{}: a manager needs a name, and something to know its jobs by", file_name, line);
        managers.push_back(std::move(manager));
    }
    return managers;
}

std::vector<Manager> load_managers() {
    constexpr size_t largest_file = 1 << 20;
    std::vector<Manager> managers = parse_managers(built_in_managers, "managers.toml");
    for (const std::string& folder : config_folders()) {
        const std::string path = folder + "/managers.toml";
        if (const auto text = read_file(path, largest_file))
            for (Manager& manager : parse_managers(*text, path)) managers.push_back(std::move(manager));
    }
    return managers;
}

std::string manager_of(const std::vector<Manager>& managers, const Submission& submission, const Words& environment) {
    const auto any = [](const Words& marks, const auto& test) { return std::ranges::any_of(marks, test); };
    const auto matches = [&](const Words& patterns, const std::string& text) {
        return !text.empty() && any(patterns, [&](const std::string& pattern) {
            return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
        });
    };
    const std::string job_name = submission.job_name();
    for (const Manager& manager : managers) {
        if (matches(manager.job_names, job_name) || matches(manager.comments, submission.get("comment")) ||
            matches(manager.scripts, submission.script_path) || matches(manager.outputs, submission.get("output")) ||
            any(manager.texts, [&](const std::string& text) { return contains(submission.script, text); }) ||
            any(manager.variables, [&](const std::string& name) { return !value_in(environment, name).empty(); }))
            return manager.name;
    }
    return {};
}

} // namespace sfit
