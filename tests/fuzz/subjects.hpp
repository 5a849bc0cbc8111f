#pragma once

#include "policy/base/text.hpp"
#include "policy/forecast/need.hpp"

#include <span>

namespace sfit::test {

/// A parser of ours, with the code that first uses what it gives. The fuzzer and the seeded tests share them.
struct Subject {
    const char* name;
    /// Returns whether the input was accepted. Any exception is a finding.
    bool (*try_input)(std::string_view input);
    Words (*seeds)();
};

std::span<const Subject> subjects();

/// One layer each, so that a mutation is likely to hit the structure and not a weight.
Model small_model();

} // namespace sfit::test
