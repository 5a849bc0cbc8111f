#include "wrapper/exemptions.hpp"

#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/dependency.hpp"
#include "wrapper/identity.hpp"
#include "wrapper/managers.hpp"
#include "wrapper/sentinel.hpp"

#include <algorithm>

namespace sfit {
namespace {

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
    if (const auto manager = manager_of(load_managers(), submission, environment); !manager.empty())
        return StandAside{reason::workflow_manager, manager + " manages this job"};
    return std::nullopt;
}

Exemptions exemptions_of(const Submission& submission, const Words& environment, int cpus_per_node,
                         Mebibytes memory_per_node) {
    const std::string commands = commands_of(submission.script);
    Exemptions exemptions;
    exemptions.no_change.time = first_given(submission, {"signal", "time-min", "deadline"});
    exemptions.no_change.memory = first_given(submission, {"mem-update"});
    exemptions.no_raise.time = first_given(submission, {"reservation"});
    exemptions.no_retry = first_given(submission, {"wait", "no-requeue"});
    if (submission.memory && !submission.memory->size)
        exemptions.no_change.memory = "it asks for all of a node's memory";
    if (submission.time == Seconds(0)) exemptions.no_change.time = "it asks for unlimited time";
    if (resubmits_itself(submission, commands)) exemptions.no_change.time = exemptions.no_retry = "it resubmits itself";
    if (std::ranges::count(parse_dependency(submission.get("dependency")).terms, "singleton", &Dependency::Term::type) >
        0)
        exemptions.no_retry = "it is in a singleton chain, whose next job starts when it fails";

    std::string sized = commands + join(submission.command_line.operands, " ") + '\n' +
                        join(passed_variables(submission, commands, environment), "\n");
    for (const char* name : {"JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS", "NODE_OPTIONS"})
        (sized += '\n') += value_in(environment, name);
    const auto stated = stated_memory(sized, cpus_per_node, memory_per_node);
    exemptions.stated_memory = stated.value_or(Mebibytes{});
    if (!stated) exemptions.no_cut.memory = "a command sets a size of memory that sfit cannot read";
    if (contains(commands, "srun") && contains(commands, "--mem"))
        exemptions.no_cut.memory = "its steps ask for memory of their own";
    return exemptions;
}

} // namespace sfit
