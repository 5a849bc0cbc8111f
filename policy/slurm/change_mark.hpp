// The mark that `mark_jobs` puts in a job's comment, such as [sfit-was mem=100M time=5 job=12]. Accounting keeps it,
// so its form must never change.
#pragma once

#include "policy/base/units.hpp"

namespace sfit {

struct ChangeMark {
    Resources request;    ///< its owner's, for the whole job; zero where the mark does not say
    std::string retry_of; ///< the job's first id, on a retry
};

/// The comment with this mark at its end, in place of any that it had.
std::string with_change_mark(std::string_view comment, const ChangeMark& mark);

/// An empty one if the text has none.
ChangeMark change_mark_in(std::string_view text);

} // namespace sfit
