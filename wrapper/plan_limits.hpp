#pragma once

#include "wrapper/plan.hpp"

namespace sfit {

/// Sizes a described job within its exemptions, and adds the options that give it those limits.
void adjust_limits(Plan& plan);

} // namespace sfit
