#include "agent/accounting/benchmark_paths.hpp"

#include "common/os/files.hpp"
#include "policy/history/similarity.hpp"

#include <filesystem>

namespace sfit {
namespace {

bool is_subsequence(std::string_view part, std::string_view whole) {
    for (const char c : whole)
        if (part.starts_with(c)) part.remove_prefix(1);
    return part.empty();
}

/// The path from its last folder of benchmarks on, if it has one.
std::string below_benchmarks(const std::string& path) {
    static const Pattern above(R"((?i)^(.*/)?bench(marks?|marking)?/)");
    return above.erased_from(std::filesystem::path(path).lexically_normal());
}

} // namespace

void BenchmarkDirectives::add(const std::string& rule, std::string_view value) {
    static const Pattern plain(R"re(^\s*(?:repeat\(\s*)?["'](?:\./)?([^"'\\]+)["']\s*(?:,|#|$))re");
    static const Pattern wildcard(R"(\{(?:[^{}]|\{[^{}]*\})*\})");
    const auto path = plain.capture(value);
    if (!path) {
        directives_.push_back({rule, rule, Pattern("(^|[/._-])" + Pattern::quoted(rule) + "([/._-]|$)"), false});
        return;
    }
    std::string expression = "(^|/)";
    int depth = 0;
    for (const char c : *path) {
        if (c == '{' && depth++ == 0) expression += "[^/]+";
        if (depth == 0) expression += Pattern::quoted({c});
        if (c == '}' && depth > 0) --depth;
    }
    directives_.push_back({rule, wildcard.erased_from(*path), Pattern(expression + R"((\.gz)?$)")});
}

void BenchmarkDirectives::read_snakefile(const std::string& path) {
    constexpr size_t largest_file = 1 << 24;
    static const Pattern rule_start(R"(^\s*(?:rule|checkpoint)\s+(\w+)\s*:|^\s*use\s+rule\s.*\sas\s+(\w+)\s+with\s*:)");
    static const Pattern nameless_start(R"(^\s*(rule\s*:|use\s+rule\s))");
    static const Pattern inclusion(R"re(^\s*include\s*:\s*["']([^"']+)["']\s*(?:#|$))re");
    if (!is_regular_file(path) || !files_.insert(resolved_path(path)).second) return;
    const std::string text = read_file(path, largest_file).value_or("");
    std::string rule;
    bool awaits_value = false;
    for (std::string_view line : split(text, '\n')) {
        take_prefix(line, byte_order_mark);
        line = trim(line);
        if (const auto included = inclusion.capture(line)) read_snakefile(path_in(folder_of(path), *included));
        if (const auto name = rule_start.capture(line); name || nameless_start.matches(line)) rule = name.value_or("");
        if (take_prefix(line, "benchmark:")) awaits_value = !rule.empty();
        line = trim(line);
        if (!awaits_value || line.empty() || line.starts_with('#') || line == "repeat(") continue;
        add(rule, line);
        awaits_value = false;
    }
}

Words BenchmarkDirectives::rules_of(const std::string& path) const {
    const std::string whole = std::filesystem::absolute(path).lexically_normal();
    const std::string below = below_benchmarks(path);
    std::vector<const Directive*> fitting;
    for (const Directive& each : directives_)
        if (each.pattern.matches(each.is_plain ? whole : below)) fitting.push_back(&each);
    Words rules;
    for (const Directive* each : fitting) {
        const auto says_more = [&](const Directive* other) {
            return other->fixed.size() > each->fixed.size() && is_subsequence(each->fixed, other->fixed);
        };
        if (std::ranges::none_of(fitting, says_more) && !holds(rules, each->rule)) rules.push_back(each->rule);
    }
    return rules;
}

Words rules_by_layout(const Words& paths) {
    static const Pattern layout(R"(^(?:([A-Za-z_]\w*)/[^/]+|[^/]+\.([A-Za-z_]\w*)\.benchmark(?:\.\w+)*)"
                                R"(|([A-Za-z]+)(?:\.benchmark)?\.(?:tsv|txt|csv|jsonl)(?:\.gz)?)$)");
    Words rules;
    std::map<std::string, std::set<std::string>> alike;
    for (const std::string& path : paths) {
        const std::string& rule = rules.emplace_back(layout.capture(below_benchmarks(path)).value_or(""));
        alike[mask_digits(rule)].insert(rule);
    }
    for (std::string& rule : rules)
        if (alike[mask_digits(rule)].size() > 1) rule.clear();
    return rules;
}

} // namespace sfit
