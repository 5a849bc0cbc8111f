#pragma once

#include "policy/base/text.hpp"

namespace sfit {

/// Of a file in /proc or /sys; empty if it cannot be read, as when its process has just ended.
std::string kernel_text(const std::string& path);

/// The number that follows the key at the start of a line, or with no key the first; zero if there is none.
double kernel_number(std::string_view text, std::string_view key = "");

} // namespace sfit
