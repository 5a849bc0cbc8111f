#pragma once

// Reads other people's JSON, in which a member may be missing, null, or of another type in another version.

#include "agent/output/json.hpp"
#include "policy/base/text.hpp"

namespace sfit {

/// Null if the text is no JSON.
inline Json parse_loosely(const std::string& text) {
    Json json = Json::parse(text, nullptr, false);
    return json.is_discarded() ? Json() : json;
}

/// Follows a path such as "state/current"; null if it leads nowhere.
inline const Json& member(const Json& json, std::string_view path) {
    static const Json nothing;
    if (path.empty()) return json;
    const auto found = json.find(std::string(take_until(path, '/')));
    return found == json.end() ? nothing : member(*found, path);
}

inline std::string text_at(const Json& json, std::string_view path) {
    const Json& value = member(json, path);
    return value.is_string() ? value.get<std::string>() : "";
}

/// Slurm wraps a number that may be unset or infinite in an object; those, like all else, give zero.
inline std::int64_t number_at(const Json& json, std::string_view path) {
    const Json& value = member(json, path);
    if (value.is_number_integer()) return value.get<std::int64_t>();
    return member(value, "set") == true && member(value, "infinite") != true ? number_at(value, "number") : 0;
}

} // namespace sfit
