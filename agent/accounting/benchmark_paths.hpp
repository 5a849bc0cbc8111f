// A plain benchmark file of Snakemake's does not name its rule, so that must come from its path.
#pragma once

#include "policy/base/patterns.hpp"

#include <set>

namespace sfit {

/// The `benchmark:` directives of a workflow, as far as they can be read without running it.
class BenchmarkDirectives {
public:
    /// Also reads the files that it includes by a plain name. Does nothing if there is no such file.
    void read_snakefile(const std::string& path);
    bool empty() const { return directives_.empty(); }

    /// The rules that may have written the file. Of two that fit, one that says all that the other does and more wins.
    Words rules_of(const std::string& path) const;

private:
    struct Directive {
        std::string rule;
        std::string fixed; ///< the text that it expects in a path
        Pattern pattern;
        bool is_plain = true; ///< or else the path is computed, and the rule's name is taken to be a word of it
    };

    void add(const std::string& rule, std::string_view value);

    std::vector<Directive> directives_;
    std::set<std::string> files_;
};

/// For when there is no Snakefile: the rule of each path below a folder of benchmarks, if that has the form
/// RULE/SAMPLE.tsv, SAMPLE.RULE.benchmark.txt or RULE.tsv. It is empty for any other, and for a name that differs from
/// another only in its digits, since that is more likely a sample's.
Words rules_by_layout(const Words& paths);

} // namespace sfit
