#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sfit {

using Words = std::vector<std::string>;

/// Which some editors put at the start of a UTF-8 file.
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// Character classes are ASCII whatever the locale.
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
bool contains(std::string_view text, std::string_view part);
bool all_digits(std::string_view text);

/// Whether the list has this item.
bool holds(const auto& list, const auto& item) { return std::find(list.begin(), list.end(), item) != list.end(); }

/// The enumerator whose place in `names` this name has.
template <typename Enum> std::optional<Enum> enum_named(const auto& names, std::string_view name) {
    const auto found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

/// Keeps empty pieces, so the result is never empty.
std::vector<std::string_view> split(std::string_view text, char separator);
/// Splits at runs of white space.
std::vector<std::string_view> split_words(std::string_view text);
/// Removes from `text` everything up to and including the first `separator`; returns what preceded it.
std::string_view take_until(std::string_view& text, char separator);
/// Removes `prefix` from `text` if it is there.
bool take_prefix(std::string_view& text, std::string_view prefix);
std::string join(const Words& words, std::string_view separator);

/// The whole text must be the number.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// FNV-1a. Fingerprints are stored, so this function must never change.
std::uint64_t fingerprint(std::string_view text);

/// Escapes control characters, so that a user's text cannot steer a terminal or forge a line.
std::string printable(std::string_view text);

/// "job 12 (align)", with the name printable, and shortened if it is long.
std::string named_job(std::string_view id, std::string_view name);

/// As one word of a POSIX shell.
std::string shell_word(std::string_view text);
std::string shell_line(const Words& words);

/// "1 job", "2 jobs".
std::string counted(std::int64_t count, std::string_view noun);

} // namespace sfit
