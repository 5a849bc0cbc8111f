#include "policy/history/similarity.hpp"

#include "policy/base/text.hpp"

#include <algorithm>
#include <numeric>

namespace sfit {
namespace {

/// Names that Slurm or a shell gives to any job.
bool is_generic(std::string_view name) {
    return name == "wrap" || name == "sbatch" || name == "stdin" || name == "bash" || name == "interactive";
}

} // namespace

std::string mask_digits(std::string_view text) {
    std::string masked;
    bool in_number = false;
    for (const char c : text) {
        if (!is_digit(c) || !in_number) masked += is_digit(c) ? '#' : c;
        in_number = is_digit(c);
    }
    return masked;
}

size_t edit_distance(std::string_view a, std::string_view b) {
    constexpr size_t longest = 64;
    a = a.substr(0, longest);
    b = b.substr(0, longest);
    std::array<size_t, longest + 1> row{};
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b.size(); ++j) {
            const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row[b.size()];
}

NameShape shape_of(std::string_view name) {
    constexpr size_t stem_length = 4;
    NameShape shape{.length = static_cast<int>(std::min<size_t>(name.size(), 1000))};
    if (all_digits(name)) return shape;
    while (!name.empty()) {
        const std::string_view element = name.substr(0, name.find_first_of("_-.:/ +,="));
        name.remove_prefix(std::min(name.size(), element.size() + 1));
        if (element.empty()) continue;
        const auto position = static_cast<size_t>(shape.elements++);
        if (position < shape.clusters.size())
            shape.clusters.at(position) = static_cast<std::uint16_t>(
                fingerprint(lower_case(mask_digits(element).substr(0, stem_length))) >> 20U | 1U);
    }
    return shape;
}

float name_likeness(std::string_view a, std::string_view b) {
    if (a == b) return 1;
    if (a.empty() || b.empty()) return 0;
    const std::string masked_a = mask_digits(a);
    const std::string masked_b = mask_digits(b);
    if (masked_a == masked_b) return 0.85F;
    const auto length = static_cast<float>(std::min<size_t>(std::max(masked_a.size(), masked_b.size()), 64));
    const float shared = 1 - static_cast<float>(edit_distance(masked_a, masked_b)) / length;
    const NameShape shape_a = shape_of(a);
    const NameShape shape_b = shape_of(b);
    float same_clusters = 0;
    for (size_t i = 0; i < shape_a.clusters.size(); ++i)
        same_clusters += shape_a.clusters.at(i) != 0 && shape_a.clusters.at(i) == shape_b.clusters.at(i) ? 1.0F : 0.0F;
    // Names built alike, such as map_liver_R1 and map_brain_R2, come from one loop.
    const float same_build = shape_a.elements == shape_b.elements
                                 ? same_clusters / static_cast<float>(std::clamp(shape_a.elements, 1, 3))
                                 : 0;
    const float likeness = std::max(shared, (shared + 2 * same_build) / 3);
    return likeness < 0.5F ? 0 : 0.91F * likeness;
}

float similarity(const Identity& a, const Identity& b) {
    const float names = name_likeness(a.name, b.name);
    const float telling_names = is_generic(a.name) ? 0.3F * names : names;
    if (a.invocation == 0 || b.invocation == 0) return telling_names;
    if (a.invocation == b.invocation) return 0.8F + 0.2F * names;
    // One script may run any program that it is given, which only the names tell apart; but not if it is given data.
    const bool has_inputs = a.input_bytes > 0 && b.input_bytes > 0;
    if (a.application == b.application || a.program == b.program)
        return std::max(has_inputs ? family_similarity : 0, 0.5F + 0.4F * names);
    return 0.6F * telling_names;
}

std::uint64_t family_key(const Identity& identity) {
    if (is_generic(identity.name)) return identity.application;
    return fingerprint(mask_digits(identity.name));
}

} // namespace sfit
