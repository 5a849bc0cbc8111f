#pragma once

#include "policy/base/text.hpp"

namespace sfit {

struct CommandOutline {
    struct Flag {
        std::string name; ///< with its dashes; empty for an operand
        std::string purpose;
        bool takes_value = false;
        bool takes_file = false;
        Words choices;
    };
    std::string name;
    std::string purpose;
    std::vector<Flag> flags;
};

std::string bash_completion(const std::vector<CommandOutline>& commands);
std::string zsh_completion(const std::vector<CommandOutline>& commands);

} // namespace sfit
