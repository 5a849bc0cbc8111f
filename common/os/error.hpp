#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace sfit {

/// A failure whose message is ready to show to the user.
class Error : public std::runtime_error {
public:
    template <typename... Arguments>
    explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
        : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

} // namespace sfit
