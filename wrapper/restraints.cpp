#include "wrapper/restraints.hpp"

#include "common/files.hpp"
#include "policy/dependency.hpp"
#include "wrapper/sentinel.hpp"

#include <algorithm>

namespace sfit {
namespace {

std::string_view value_in(const Words& environment, std::string_view name) {
    for (std::string_view entry : environment)
        if (take_prefix(entry, name) && take_prefix(entry, "=")) return entry;
    return {};
}

bool is_uuid(std::string_view text) {
    constexpr std::string_view shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    return std::equal(text.begin(), text.end(), shape.begin(), shape.end(), [](char c, char wanted) {
        return wanted == '-' ? c == '-' : is_digit(c) || (c >= 'a' && c <= 'f');
    });
}

std::string_view workflow_manager(const Submission& submission, const Words& environment) {
    const std::string name = submission.job_name();
    const std::string& script = submission.script;
    // Snakemake's Slurm executor may put a prefix and an underscore before the UUID.
    if (submission.get("comment").starts_with("rule_") || is_uuid(name.substr(name.rfind('_') + 1)) ||
        contains(script, "\n# properties = {") || name.starts_with("snakejob.") ||
        (contains(script, " -m snakemake ") && contains(script, " --target-jobs ")))
        return "Snakemake";
    if (name.starts_with("nf-") || base_name(submission.script_path) == ".command.run") return "Nextflow";
    if (contains(script, "SUBMITIT_EXECUTOR") || !value_in(environment, "SUBMITIT_EXECUTOR").empty()) return "submitit";
    if (contains(script, "dask_worker") || name == "dask-worker") return "dask-jobqueue";
    return {};
}

bool resubmits_itself(const Submission& submission, std::string_view commands) {
    const std::string file = base_name(submission.script_path);
    for (const std::string_view line : split(commands, '\n')) {
        if (contains(line, "scontrol") && contains(line, "requeue")) return true;
        const size_t at = line.find("sbatch");
        if (at == std::string_view::npos) continue;
        const std::string_view rest = line.substr(at + 6);
        if (contains(rest, "$0") || contains(rest, "${0") || contains(rest, "BASH_SOURCE") ||
            (!file.empty() && contains(rest, file)))
            return true;
        // The script's own path is often kept in a variable.
        if (contains(rest, "$") && (contains(commands, "$0") || contains(commands, "BASH_SOURCE"))) return true;
    }
    return false;
}

/// The largest heap that the text gives a runtime; nothing if one of them is not a plain size.
std::optional<Mebibytes> heap_in(std::string_view text) {
    constexpr Mebibytes byte{1.0 / (1 << 20)};
    constexpr auto markers = std::to_array<std::pair<std::string_view, Mebibytes>>({{"-Xmx", byte},
                                                                                    {"-Xms", byte},
                                                                                    {"--max-old-space-size=", {1}},
                                                                                    {"--driver-memory ", {1}},
                                                                                    {"--executor-memory ", {1}},
                                                                                    {"%mem=", {1}},
                                                                                    {"%Mem=", {1}}});
    Mebibytes largest;
    for (const auto& [marker, bare_unit] : markers) {
        for (size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker, at + 1)) {
            const std::string_view rest = text.substr(at + marker.size());
            const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
            const auto size = parse_size(
                rest.substr(0, digits + (digits < rest.size() && is_letter(rest[digits]) ? 1 : 0)), bare_unit);
            if (!size) return std::nullopt;
            largest = std::max(largest, *size);
        }
    }
    return largest;
}

std::string first_given(const Submission& submission, std::initializer_list<std::string_view> names) {
    for (const auto name : names)
        if (submission.has(name)) return "it has --" + std::string(name);
    return {};
}

} // namespace

std::optional<StandAside> reason_to_stand_aside(const Submission& submission, const Words& environment) {
    if (submission.has("test-only")) return StandAside{reason::no_submission, "it is only a test"};
    if (submission.command_line.heterogeneous || submission.header.heterogeneous)
        return StandAside{reason::heterogeneous, "it is a heterogeneous job"};
    if (submission.has("clusters")) return StandAside{reason::other_cluster, "it names its cluster"};
    // These run as someone else, get no nodes, or read a descriptor that a second try would find empty.
    if (auto given = first_given(submission, {"uid", "external", "export-file"}); !given.empty())
        return StandAside{reason::special_job, std::move(given)};
    if (submission.job_name() == sentinel_name) return StandAside{reason::no_submission, "it is sfit's own job"};
    if (const auto manager = workflow_manager(submission, environment); !manager.empty())
        return StandAside{reason::workflow_manager, std::string(manager) + " manages this job"};
    return std::nullopt;
}

Restraints restraints_of(const Submission& submission, const Words& environment) {
    const std::string commands = commands_of(submission.script);
    Restraints restraints;
    restraints.no_change.time = first_given(submission, {"signal", "time-min", "deadline"});
    restraints.no_change.memory = first_given(submission, {"exclusive", "mem-update"});
    restraints.no_raise.time = first_given(submission, {"reservation"});
    restraints.no_retry = first_given(submission, {"wait", "no-requeue"});
    if (submission.memory && !submission.memory->size)
        restraints.no_change.memory = "it asks for all of a node's memory";
    if (submission.time == Seconds(0)) restraints.no_change.time = "it asks for unlimited time";
    if (resubmits_itself(submission, commands)) restraints.no_change.time = restraints.no_retry = "it resubmits itself";
    const auto terms = parse_dependency(submission.get("dependency")).terms;
    if (std::any_of(terms.begin(), terms.end(), [](const auto& term) { return term.type == "singleton"; }))
        restraints.no_retry = "it is in a singleton chain, whose next job starts when it fails";

    std::string sized = commands + join(submission.command_line.operands, " ");
    for (const char* name : {"JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS"})
        (sized += ' ') += value_in(environment, name);
    const auto heap = heap_in(sized);
    restraints.heap = heap.value_or(Mebibytes{});
    if (!heap) restraints.no_cut.memory = "it sets a heap size that sfit cannot read";
    if (contains(commands, "srun") && contains(commands, "--mem"))
        restraints.no_cut.memory = "its steps ask for memory of their own";
    return restraints;
}

} // namespace sfit
