#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sfit {

/// A --dependency value, as users write it or as squeue prints it.
struct Dependency {
    struct Term {
        std::string type; ///< afterok, afterany, singleton, ...
        std::string job;  ///< 123 (a job or a whole array) or 123_4; a delay such as +10 stays on it
        bool failed = false;

        bool needs_success() const { return type == "afterok" || type == "aftercorr"; }
        /// The child runs when the parent fails, so its owner deals with failure already.
        bool handles_failure() const { return type == "afterany" || type == "afternotok"; }
    };

    std::vector<Term> terms;
    bool any_of = false; ///< joined by ? and not by commas
};

Dependency parse_dependency(std::string_view text);
std::string format_dependency(const Dependency& dependency);

} // namespace sfit
