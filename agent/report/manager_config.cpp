#include "agent/report/manager_config.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

constexpr int manager_attempts = 3;

constexpr bool is_of_identifier(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

/// With `escape` and two hex digits for each byte that is not plain.
std::string escaped_unless(std::string_view text, const auto& is_plain, std::string_view escape = "\\x") {
    std::string result;
    for (const char c : text)
        result += is_plain(c) ? std::string(1, c) : fmt::format("{}{:02x}", escape, static_cast<unsigned char>(c));
    return result;
}

/// Groovy reads a Unicode escape even in a comment, so no backslash of the text may stay.
std::string comment_line(std::string_view start, std::string_view text) {
    return fmt::format("{} {}\n", start,
                       escaped_unless(text, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; }));
}

std::string reasons_of(const RuleLimits& rule, std::string_view start) {
    std::string text = "\n" + comment_line(start, rule.name);
    for (const Resource resource : {Resource::memory, Resource::time}) {
        const RuleLimit& limit = rule.limits[resource];
        text += comment_line(start, fmt::format("  {}: {}{}", name_of(resource),
                                                limit.first > 0 ? "" : "no limit, since ", limit.reason));
    }
    return text;
}

bool has_limit(const RuleLimits& rule) { return rule.limits.memory.first > 0 || rule.limits.time.first > 0; }

bool reaches_ceiling(const RuleLimit& limit) {
    return limit.ceiling > 0 && limit.first * manager_attempts > limit.ceiling;
}

/// Whether the last attempt goes back to the former limit, so that a task which that would have held never fails.
bool falls_back(const RuleLimit& limit) { return limit.first > 0 && limit.former > limit.first * manager_attempts; }

/// Both managers count in minutes and mebibytes.
std::int64_t in_units(Resource resource, double amount) {
    return std::llround(std::ceil(amount / unbounded[resource].step));
}

std::string groovy_limit(Resource resource, const RuleLimit& limit) {
    const std::string_view unit = resource == Resource::time ? "m" : "MB";
    const std::int64_t first = in_units(resource, limit.first);
    if (reaches_ceiling(limit))
        return fmt::format("1.{} * Math.min({} * task.attempt, {})", unit, first, in_units(resource, limit.ceiling));
    if (!falls_back(limit)) return fmt::format("{}.{} * task.attempt", first, unit);
    return fmt::format("task.attempt < {0} ? {1}.{2} * task.attempt : {3}.{2}", manager_attempts, first, unit,
                       in_units(resource, limit.former));
}

/// A Java regular expression for just this name, to stand between single quotes.
std::string selector_of(const RuleLimits& rule) {
    const auto is_plain = [](char c) { return is_of_identifier(c) || c == ':' || (c & 0x80) != 0; };
    std::string selector;
    for (const char c : escaped_unless(rule.name, is_plain, R"(\\x)"))
        selector += c == '_' && rule.lost_colons ? "[_:]" : std::string(1, c);
    return selector;
}

/// The selector FASTQC also takes QC:FASTQC, so it may set only what that one's own selector sets again.
void spare_namesakes(RuleLimits& rule, const std::vector<RuleLimits>& rules) {
    for (const RuleLimits& other : rules)
        for (const Resource resource : all_resources)
            if (other.name.ends_with(":" + rule.name) && !contains(rule.name, ":") && other.limits[resource].first == 0)
                rule.limits[resource] = {.reason = "it would also hold for " + other.name};
}

std::string nextflow_config(const std::vector<RuleLimits>& rules) {
    std::string text = "process {";
    for (RuleLimits rule : rules) {
        spare_namesakes(rule, rules);
        text += reasons_of(rule, "    //");
        if (!has_limit(rule)) continue;
        text += fmt::format("    withName: '{}' {{\n", selector_of(rule));
        for (const Resource resource : {Resource::memory, Resource::time})
            if (const RuleLimit& limit = rule.limits[resource]; limit.first > 0)
                text += fmt::format("        {} = {{ {} }}\n", name_of(resource), groovy_limit(resource, limit));
        // Whatever the exit status: a Java heap that is too small gives 1, and a killed task may leave none.
        text += fmt::format("        errorStrategy = {{ task.attempt < {} ? 'retry' : 'finish' }}\n"
                            "        maxRetries = {}\n    }}\n",
                            manager_attempts, manager_attempts - 1);
    }
    return text + "}\n";
}

// Snakemake 7 takes no expression in set-resources, so a profile could not grow a limit. A rule may state its memory
// in four ways, and its command may read any of them. From Snakemake 8 on, restart_times cannot be read while the
// Snakefile is, and its value is in _restart_times.
constexpr std::string_view snakemake_function = R"py(
import sys


def sfit_growth(first, last, own, most=float("inf")):
    last = max(last, own if isinstance(own, int) else 0)
    return lambda wildcards, attempt: min(max(first * attempt, last if attempt >= {0} else 0), most)


def sfit_limits(name, mem_mb=0, runtime=0, last_mem_mb=0, last_runtime=0, longest=float("inf")):
    each = next((each for each in workflow.rules if each.name == name), None)
    if each is None:
        print("sfit's limits are for a rule %r, which is not defined before them" % name, file=sys.stderr)
        return
    if mem_mb:
        size = sfit_growth(mem_mb, last_mem_mb, each.resources.get("mem_mb"))
        other_forms = dict(
            mem=lambda wildcards, attempt: "%dMB" % size(wildcards, attempt),
            mem_mib=size,
            mem_mb_per_cpu=lambda wildcards, attempt, threads: -(-size(wildcards, attempt) // max(threads, 1)),
        )
        each.resources["mem_mb"] = size
        for form in other_forms.keys() & each.resources.keys():
            each.resources[form] = other_forms[form]
    if runtime:
        each.resources["runtime"] = sfit_growth(runtime, last_runtime, each.resources.get("runtime"), longest)
    if "--mode" not in sys.argv:  # The Snakemake inside a job would retry within the same limits.
        each.restart_times = max({1}, vars(each).get("restart_times") or vars(each).get("_restart_times") or 0)

)py";

std::string snakemake_config(const std::vector<RuleLimits>& rules) {
    std::string text = fmt::format(snakemake_function, manager_attempts, manager_attempts - 1);
    for (const RuleLimits& rule : rules) {
        text += reasons_of(rule, "#");
        if (!has_limit(rule)) continue;
        const std::string name = escaped_unless(rule.name, is_of_identifier);
        Words arguments{name == rule.name ? '"' + name + '"' : "b\"" + name + R"(".decode(errors="replace"))"};
        for (const auto& [resource, key] : {std::pair(Resource::memory, "mem_mb"), {Resource::time, "runtime"}}) {
            const RuleLimit& limit = rule.limits[resource];
            if (limit.first > 0) arguments.push_back(fmt::format("{}={}", key, in_units(resource, limit.first)));
            if (falls_back(limit))
                arguments.push_back(fmt::format("last_{}={}", key, in_units(resource, limit.former)));
            if (reaches_ceiling(limit))
                arguments.push_back(fmt::format("longest={}", in_units(resource, limit.ceiling)));
        }
        text += fmt::format("sfit_limits({})\n", join(arguments, ", "));
    }
    return text;
}

} // namespace

std::string manager_config(Workflows manager, const std::vector<RuleLimits>& rules, const Words& notes) {
    const bool is_nextflow = manager == Workflows::nextflow;
    std::string text = is_nextflow
                           ? "// Limits from `sfit report --for nextflow`, which grow with each attempt.\n"
                             "// Save this as sfit.config, and add `-c sfit.config` to `nextflow run`.\n"
                           : "# Limits from `sfit report --for snakemake`, which grow with each attempt.\n"
                             "# Save this as sfit.smk beside the Snakefile, and end that with: include: \"sfit.smk\"\n";
    for (const std::string& note : notes) text += comment_line(is_nextflow ? "// Note:" : "# Note:", note);
    return text + (is_nextflow ? nextflow_config(rules) : snakemake_config(rules));
}

} // namespace sfit
