#pragma once

#include "common/settings.hpp"

#include <functional>

namespace sfit {

/// One `key = value` of a TOML file.
struct TomlEntry {
    std::string key; ///< with its tables: caps.attempts
    SettingValue value;
    int line = 0;
    int table_line = 0; ///< of the [[table]] that it is in; zero outside arrays of tables
};

/// The entries in the order written. A syntax error is an Error with the file, the line and its text.
std::vector<TomlEntry> parse_toml(std::string_view text, const std::string& file_name);

/// Calls `use` on each entry, and puts the file, the line and the key before any Error from it.
void for_each_entry(std::string_view text, const std::string& file_name,
                    const std::function<void(const TomlEntry&)>& use);

void for_each_entry(const std::vector<TomlEntry>& entries, const std::string& file_name,
                    const std::function<void(const TomlEntry&)>& use);

} // namespace sfit
