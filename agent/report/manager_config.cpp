#include "agent/report/manager_config.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

constexpr int manager_retries = 2;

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
    return limit.ceiling > 0 && limit.first * (manager_retries + 1) > limit.ceiling;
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
        if (const double memory = rule.limits.memory.first; memory > 0)
            text += fmt::format("        memory = {{ {:.0f}.MB * task.attempt }}\n", memory);
        if (const RuleLimit& time = rule.limits.time; reaches_ceiling(time))
            text += fmt::format("        time = {{ 1.m * Math.min({:.0f} * task.attempt, {:.0f}) }}\n", time.first / 60,
                                time.ceiling / 60);
        else if (time.first > 0)
            text += fmt::format("        time = {{ {:.0f}.m * task.attempt }}\n", time.first / 60);
        // Whatever the exit status: a Java heap that is too small gives 1, and a killed task may leave none.
        text += fmt::format("        errorStrategy = {{ task.attempt <= {0} ? 'retry' : 'finish' }}\n"
                            "        maxRetries = {0}\n    }}\n",
                            manager_retries);
    }
    return text + "}\n";
}

// Snakemake 7 takes no expression in set-resources, so a profile could not grow a limit. A rule may state its memory
// in four ways, and its command may read any of them. From Snakemake 8 on, restart_times cannot be read while the
// Snakefile is, and its value is in _restart_times.
constexpr std::string_view snakemake_function = R"py(
def sfit_limits(name, mem_mb=None, runtime=None, longest=float("inf")):
    found = [each for each in workflow.rules if each.name == name]
    if not found:
        logger.warning("sfit's limits are for a rule %r, which is not defined before them" % name)
    for each in found:
        if mem_mb:
            each.resources["mem_mb"] = lambda wildcards, attempt: mem_mb * attempt
            other_forms = dict(
                mem=lambda wildcards, attempt: "%dMB" % (mem_mb * attempt),
                mem_mib=lambda wildcards, attempt: mem_mb * attempt,
                mem_mb_per_cpu=lambda wildcards, attempt, threads: -(-mem_mb * attempt // max(threads, 1)),
            )
            for form in other_forms.keys() & each.resources.keys():
                each.resources[form] = other_forms[form]
        if runtime:
            each.resources["runtime"] = lambda wildcards, attempt: min(runtime * attempt, longest)
        each.restart_times = max({}, vars(each).get("restart_times") or vars(each).get("_restart_times") or 0)

)py";

std::string snakemake_config(const std::vector<RuleLimits>& rules) {
    std::string text = fmt::format(snakemake_function, manager_retries);
    for (const RuleLimits& rule : rules) {
        text += reasons_of(rule, "#");
        if (!has_limit(rule)) continue;
        const std::string name = escaped_unless(rule.name, is_of_identifier);
        Words arguments{name == rule.name ? '"' + name + '"' : "b\"" + name + R"(".decode(errors="replace"))"};
        const auto& [time, memory] = rule.limits;
        if (memory.first > 0) arguments.push_back(fmt::format("mem_mb={:.0f}", memory.first));
        if (time.first > 0) arguments.push_back(fmt::format("runtime={:.0f}", time.first / 60));
        if (reaches_ceiling(time)) arguments.push_back(fmt::format("longest={:.0f}", time.ceiling / 60));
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
