#include "wrapper/job/identity.hpp"

#include "common/os/deadline.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/history/similarity.hpp"
#include "wrapper/job/script_habits.hpp"
#include "wrapper/job/variables.hpp"

#include <algorithm>
#include <filesystem>
#include <fmt/core.h>
#include <set>

namespace sfit {
namespace {

constexpr std::int64_t largest_count = 1 << 24;

/// The number that starts a value such as 4, 2-8 or 1k; zero if there is none.
std::int64_t count_in(std::string_view text) {
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::int64_t number = std::min(parse_integer(text.substr(0, digits)).value_or(0), largest_count);
    return lower_case(text.substr(digits, 1)) == "k" ? std::min(number * 1024, largest_count) : number;
}

/// Adds up a list such as 2, a100:2 or gpu:a100:2,nic:1. Only items with the prefix count.
std::int64_t listed_count(std::string_view list, std::string_view prefix = "") {
    std::int64_t total = 0;
    for (std::string_view item : split(list, ',')) {
        take_prefix(item, "gres/");
        if (item.empty() || !item.starts_with(prefix)) continue;
        const std::string_view last = item.substr(item.find_last_of(":=") + 1);
        total += all_digits(last) ? count_in(last) : 1;
    }
    return std::min(total, largest_count);
}

/// Without those that set a job's limits, its turn or its tasks, or that only steer sbatch.
std::string options_of_work(const Options& options) {
    constexpr auto left_out = std::to_array<std::string_view>(
        {"time", "time-min", "mem", "mem-per-cpu", "mem-per-gpu", "partition", "qos", "array", "hold", "begin",
         "dependency", "parsable", "quiet", "verbose", "job-name", "chdir"});
    std::map<std::string_view, std::string_view> values;
    for (const Option& option : options)
        if (!holds(left_out, option.name)) values[option.name] = option.value;
    std::string text;
    for (const auto& [name, value] : values) text.append(name).append("=").append(value).push_back('\0');
    return text;
}

std::string without_directives(std::string_view script) {
    std::string text;
    for (std::string_view rest = script; !rest.empty(); script = rest) {
        const std::string_view line = trim(take_until(rest, '\n'));
        if (!line.empty() && !line.starts_with('#')) break;
        if (!line.starts_with("#SBATCH") && !line.starts_with("#SFIT")) text += line;
    }
    return text += trim(script);
}

/// It does not depend on the order of the variables.
std::uint64_t environment_key(const Submission& submission, const Words& environment) {
    constexpr auto limits =
        std::to_array<std::string_view>({"SBATCH_TIMELIMIT", "SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU",
                                         "SBATCH_MEM_PER_GPU", "SBATCH_PARTITION", "SBATCH_QOS", "SBATCH_ARRAY_INX"});
    const std::string exported = submission.has("export") ? submission.get("export") : "ALL";
    const auto listed = split(exported, ',');
    const bool takes_all = lower_case(listed[0]) == "all";
    std::uint64_t key = fingerprint(join(submission.command_line.script_arguments(), {"\0", 1}));
    for (const std::string_view entry : environment) {
        const std::string_view name = entry.substr(0, entry.find('='));
        const bool reaches_job = takes_all ? !holds(listed, entry) : holds(listed, name) || name.starts_with("SBATCH_");
        if (reaches_job && !is_of_session(name) && !holds(limits, name)) key += fingerprint(entry);
    }
    return key;
}

} // namespace

Words passed_variables(const Submission& submission, std::string_view commands, const Words& environment) {
    std::set<std::string_view> read;
    while (contains(commands, "$")) {
        take_until(commands, '$');
        take_prefix(commands, "{");
        const std::string_view name(commands.begin(), std::ranges::find_if_not(commands, is_name_character));
        const bool is_search_path = name == "PATH" || name == "PYTHONPATH" || name.starts_with("LD_");
        if (!is_search_path && !is_of_session(name) && !name.starts_with("SLURM_")) read.insert(name);
    }
    Words variables;
    for (const std::string& entry : environment)
        if (read.contains(std::string_view(entry).substr(0, entry.find('=')))) variables.push_back(entry);
    std::ranges::sort(variables);
    const std::string exported = submission.get("export");
    for (const auto item : split(exported, ','))
        if (contains(item, "=")) variables.emplace_back(item);
    return variables;
}

std::string working_directory(const Submission& submission) {
    return submission.has("chdir") ? path_in(current_directory(), submission.get("chdir")) : current_directory();
}

Placement placement_of(const Submission& submission) {
    const auto count = [&](std::string_view option) { return count_in(submission.get(option)); };
    const auto listed = [&](std::string_view option, std::string_view prefix = "") {
        return listed_count(submission.get(option), prefix);
    };
    const auto bounded = [](std::int64_t value) { return static_cast<int>(std::min(value, largest_count)); };

    const std::int64_t per_node = count("ntasks-per-node");
    std::int64_t tasks = count("ntasks");
    std::int64_t nodes = count("nodes");
    if (nodes == 0) nodes = per_node > 0 && tasks > 0 ? (tasks - 1) / per_node + 1 : 1;
    if (tasks > 0) nodes = std::min(nodes, tasks);
    if (tasks == 0) tasks = bounded(nodes * std::max<std::int64_t>(per_node, 1));
    const std::int64_t tasks_with_cpus = submission.has("overcommit") ? nodes : tasks;
    const std::int64_t gpus = bounded(std::max(
        {listed("gpus"), nodes * listed("gpus-per-node"), nodes * listed("gres", "gpu"),
         nodes * listed("gpus-per-socket"), tasks * listed("gpus-per-task"), tasks * listed("tres-per-task", "gpu")}));
    const std::int64_t per_task =
        submission.cpus_per_task.value_or(std::max<std::int64_t>(listed("tres-per-task", "cpu"), 1));
    const std::string sharing = lower_case(submission.get("exclusive"));
    return {.partitions = submission.get("partition"),
            .qos = submission.get("qos"),
            .account = submission.get("account"),
            .cpus =
                bounded(std::max({tasks_with_cpus * per_task, nodes * count("mincpus"), gpus * count("cpus-per-gpu")})),
            .nodes = bounded(nodes),
            .gpus = bounded(gpus),
            .picks_nodes = gpus > 0 || submission.has("constraint") || submission.has("nodelist") ||
                           submission.has("nodefile") || submission.has("exclude") || submission.has("gres") ||
                           submission.has("reservation"),
            // With a value, other jobs of the same user, label or segment may share its nodes.
            .exclusive = submission.has("exclusive") && sharing != "user" && sharing != "mcs" && sharing != "topo",
            .cpus_per_task = bounded(per_task)};
}

NodeChoice node_choice_of(const Submission& submission) {
    const auto hosts = [](const std::string& value, bool is_file) {
        if (!is_file || !is_regular_file(value)) return value;
        const std::string text = read_file(value, 1 << 20).value_or("");
        Words names;
        for (std::string_view line : split(text, '\n'))
            for (const auto name : split_words(take_until(line, '#'))) names.emplace_back(name);
        return join(names, ",");
    };
    const bool by_file = submission.has("nodefile");
    const std::string excluded = submission.get("exclude");
    const std::string required = submission.get(by_file ? "nodefile" : "nodelist");
    NodeChoice choice{hosts(excluded, contains(excluded, "/")), hosts(required, by_file || contains(required, "/")),
                      submission.get("constraint")};
    for (const char* name : {"gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"})
        if (submission.has(name)) choice.gres.push_back(fmt::format("--{}={}", name, submission.get(name)));
    return choice;
}

Identity identity_of(const Submission& submission, const Words& environment, const std::optional<StatePaths>& paths) {
    const std::string& commands = submission.commands;
    const std::string directory = working_directory(submission);
    Words arguments = submission.command_line.script_arguments();
    std::string application = submission.script_path.empty() ? "" : resolved_path(submission.script_path);
    if (submission.wrapped()) {
        // `python a.py` and `bwa mem` are applications; what follows them are arguments.
        const auto words = split_words(commands);
        for (size_t i = 0; i < std::min<size_t>(words.size(), 2); ++i) application += std::string(words[i]) + ' ';
        if (!words.empty()) arguments.assign(words.begin() + 1, words.end());
    }
    for (auto& value : passed_variables(submission, commands, environment)) arguments.push_back(std::move(value));
    const std::string masked = mask_digits(commands);
    constexpr size_t longest_read = 64 << 10;
    const bool is_read = is_shell_script(submission) && commands.size() <= longest_read;
    // Any other script may do anything with its arguments.
    ShellScript script = is_read ? submission.shell : read_shell_script("script \"$@\"");
    const auto shared = is_read ? template_of(script) : std::nullopt;
    auto groups = inputs_of(submission, std::move(script.commands), directory, environment, paths);
    const bool is_uniform = groups.size() == 1;
    const std::string given = join(arguments, std::string(1, '\0'));
    return {.name = submission.job_name(),
            .application = fingerprint(application.empty() ? masked : mask_digits(application)),
            .program = fingerprint(shared ? mask_digits(*shared) : masked),
            .invocation = fingerprint(commands + '\0' + given + '\0' + directory),
            .input_bytes = std::ranges::max_element(groups, {}, &LikeTasks::input_bytes)->input_bytes,
            .arguments = fingerprint(mask_digits(given)),
            .parameters = is_uniform ? groups[0].parameters : "",
            .groups = is_uniform ? std::vector<LikeTasks>{} : std::move(groups)};
}

bool is_directory_unseen(const Submission& submission) {
    const auto is_missing = [path = working_directory(submission)] { return !modified_at(path); };
    return submission.has("chdir") && within(std::chrono::milliseconds(200), is_missing).value_or(true);
}

std::uint64_t command_key(const CommandLine& line, const std::string& name, const std::string& directory) {
    const std::string folder = (std::filesystem::path(directory) / "").lexically_normal();
    return fingerprint(
        join({folder, name, join(line.script_arguments(), " "), options_of_work(line.parsed.options)}, {"\0", 1}));
}

WorkKey work_key(const Submission& submission, const std::string& name, const std::string& directory,
                 const Words* environment) {
    return {command_key(submission.command_line, name, directory),
            fingerprint(options_of_work(submission.header.options) + without_directives(submission.script)),
            environment != nullptr ? environment_key(submission, *environment) : 0,
            !variables_read(submission, false).empty()};
}

} // namespace sfit
