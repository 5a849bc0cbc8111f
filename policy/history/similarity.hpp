#pragma once

#include "policy/base/job.hpp"

#include <string>
#include <string_view>

namespace sfit {

/// Jobs at least this alike are one family: they are expected to need the same.
constexpr float family_similarity = 0.75F;

/// Replaces each run of digits by '#'.
std::string mask_digits(std::string_view text);

size_t edit_distance(std::string_view a, std::string_view b);

/// A name as elements: the pieces between its punctuation.
struct NameShape {
    int length = 0;
    int elements = 0;
    /// A key for each of the first elements, zero if there is none. Elements that differ only in
    /// case, numbers or ending fall into one cluster: Lane7 and lanes12.
    std::array<std::uint16_t, 3> clusters{};
};
NameShape shape_of(std::string_view name);

/// From 0 (nothing in common) to 1 (the same name).
float name_likeness(std::string_view a, std::string_view b);

/// From 0 (unrelated) to 1 (the same job again). Scripts outweigh names, which people reuse.
float similarity(const Identity& a, const Identity& b);

/// The key of a family whose first job this is. Jobs with the same key are of one family, and so may others be.
std::uint64_t family_key(const Identity& identity);

} // namespace sfit
