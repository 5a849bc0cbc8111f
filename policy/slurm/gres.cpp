#include "policy/slurm/gres.hpp"

#include <algorithm>

namespace sfit {

std::vector<Gres> gres_in(std::string_view text) {
    std::string plain;
    for (; !text.empty(); take_until(text, ')')) plain += take_until(text, '(');
    std::vector<Gres> list;
    for (std::string_view item : split(plain, ',')) {
        take_prefix(item, "gres/");
        if (item.empty()) continue;
        Gres& gres = list.emplace_back(Gres{std::string(take_until(item, ':'))});
        // A type may start with a digit, as 1g.5gb does.
        for (const std::string_view part : split(item, ':'))
            (all_digits(part.substr(0, part.find_last_not_of("kKmMgGtT") + 1)) ? gres.count : gres.type) += part;
    }
    return list;
}

std::int64_t count_in(std::string_view list, const Gres& wanted) {
    std::int64_t count = 0;
    for (const Gres& gres : gres_in(list))
        if (gres.name == wanted.name && (wanted.type.empty() || gres.type == wanted.type))
            count += std::clamp<std::int64_t>(parse_integer(gres.count).value_or(1), 0, 1 << 24);
    return count;
}

} // namespace sfit
