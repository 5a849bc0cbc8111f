#pragma once

#include "policy/base/text.hpp"

namespace sfit {

/// n01, n02 and m3 for n[01-02],m3. Nothing if the list is malformed, or has more than 100,000 names.
Words hosts_in(std::string_view list);

} // namespace sfit
