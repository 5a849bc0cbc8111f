// Generic resources, as a node declares them or a job asks for them.
#pragma once

#include "policy/base/text.hpp"

namespace sfit {

struct Gres {
    std::string name;
    std::string type;
    std::string count; ///< as written

    std::string text() const { return name + (type.empty() ? "" : ":" + type) + (count.empty() ? "" : ":" + count); }
};

/// From a list such as gpu:a100:4(S:0,1),lscratch:100G.
std::vector<Gres> gres_in(std::string_view text);

/// How many of this name the list has; of any type, unless one is wanted.
std::int64_t count_in(std::string_view list, const Gres& wanted);

} // namespace sfit
