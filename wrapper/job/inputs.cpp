#include "wrapper/job/identity.hpp"

#include "common/os/deadline.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "policy/ending/job_logs.hpp"
#include "policy/history/trend.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/job/parameters.hpp"
#include "wrapper/job/script_habits.hpp"
#include "wrapper/shell/shell_script.hpp"
#include "wrapper/shell/shell_values.hpp"

#include <fnmatch.h>

#include <array>
#include <set>
#include <utility>

namespace sfit {
namespace {

constexpr size_t most_paths = 1000; ///< that one task's commands name

/// A script, and all that it is given.
struct ScriptCall {
    std::vector<ShellCommand> commands;
    Words arguments;
    Words environment;      ///< as NAME=value; the first of a name counts
    Words variables;        ///< those of them that the script reads, or that --export sets
    Words exported;         ///< those that --export sets and the script does not mention, which are for its programs
    std::string directory;  ///< where it starts
    Words parents;          ///< the jobs that it waits for; an empty id for `singleton`
    std::vector<int> tasks; ///< of its array, if the script can tell them apart
    Words own_files;        ///< patterns for the script itself and its logs
};

/// Commands that name a file without reading its data.
constexpr auto not_readers = std::to_array<std::string_view>(
    {"echo", "printf", "[",      "[[",    "test",  "ls",     "find", "basename", "dirname",  "realpath",   "readlink",
     "rm",   "rmdir",  "chmod",  "chgrp", "df",    "module", "ml",   "conda",    "mamba",    "micromamba", "spack",
     "set",  "unset",  "ulimit", "case",  "sleep", "exit",   "trap", "sbatch",   "scontrol", "which",      "ln"});
constexpr auto writers = std::to_array<std::string_view>({"mkdir", "touch", "tee"});
constexpr auto copiers = std::to_array<std::string_view>({"cp", "mv", "rsync", "scp"});

/// Of an option, a key or a variable: -o, --out-dir, O=, LOG_FILE, --tmpdir.
bool names_output(std::string_view name) {
    constexpr auto starts = std::to_array<std::string_view>({"out", "tmp", "save", "logdir", "logfile"});
    const std::string lowered = lower_case(name);
    std::string_view rest = lowered;
    while (take_prefix(rest, "-")) {
    }
    if (rest == "o" || rest == "of") return true;
    while (!rest.empty()) {
        const std::string_view part = rest.substr(0, rest.find_first_of("-_"));
        if (part == "log" || std::ranges::any_of(starts, [&](auto start) { return part.starts_with(start); }))
            return true;
        rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    }
    return false;
}

/// Whether the option's value is the start of its files' names, as in `plink --bfile` and `bowtie2 -x`.
bool takes_prefix(std::string_view option) {
    return option == "-x" || std::ranges::any_of(std::array{"file", "prefix", "db", "index", "deffnm"},
                                                 [&](const char* ending) { return option.ends_with(ending); });
}

bool is_at_or_under(std::string_view path, std::string_view folder) {
    return take_prefix(path, folder) && (path.empty() || path[0] == '/');
}

/// Goes through the commands once, as one task would, taking every branch.
class InputSearch {
public:
    InputSearch(const ScriptCall& call, InputFiles& files, int task)
        : call_(call), files_(files), values_(call.environment, files) {
        values_.directory = call.directory;
        values_.arguments = call.arguments;
        if (task >= 0) values_.set("SLURM_ARRAY_TASK_ID", {std::to_string(task)});
    }

    /// Without its number.
    LikeTasks run() {
        parameters_.take_arguments("", call_.arguments);
        for (std::string_view value : call_.variables) {
            const std::string_view name = take_until(value, '=');
            parameters_.take(name, value);
        }
        take_operands(call_.exported);
        for (const ShellCommand& command : call_.commands) take_command(command);
        return {.input_bytes = is_known_ ? bytes() : 0, .parameters = format_parameters(parameters_.found())};
    }

private:
    double bytes() {
        double total = 0;
        for (const std::string& path : inputs_) {
            bool counted = false; // with a folder that holds it
            for (size_t end = path.rfind('/'); !counted && end > 0; end = path.rfind('/', end - 1))
                counted = inputs_.contains(path.substr(0, end));
            // A sample sheet grows with the number of tasks, and not with the work of each.
            if (!counted && !files_.is_sheet(path))
                total +=
                    files_.size_of(path, [&](const std::string& entry) { return entry != path && is_no_input(entry); });
        }
        return total;
    }

    void take_assignment(const std::string& assignment) {
        values_.assign(assignment);
        const std::string name = assignment.substr(0, assignment.find('='));
        if (names_output(name)) note_outputs(values_.value_of(name), false);
        if (const Words value = values_.value_of(name); value.size() == 1) parameters_.take(name, value[0]);
    }

    void take_command(const ShellCommand& command) {
        const Words& words = command.words;
        const std::string_view program = command.program();
        for (const std::string& assignment : command.assignments) take_assignment(assignment);
        for (const std::string& target : command.written) {
            note_outputs(values_.expand(target), false);
            output_words_.insert(target);
        }
        if (words.empty()) return;
        if (program == "getopts" || (program == "case" && words.size() > 1 && variable_named(words[1]) == "1")) {
            // It reads its own options, so they are judged as any program's.
            if (program == "getopts" ||
                std::ranges::any_of(values_.arguments, [](const auto& word) { return word.starts_with('-'); }))
                take_operands(std::exchange(values_.arguments, {}));
        } else if (program == "cd" || program == "pushd") {
            const Words folders = values_.expand(words.back());
            if (folders.empty()) note_unknown(words.back(), "", false);
            if (words.size() > 1 && folders.size() == 1)
                values_.directory = normal_path(values_.directory, folders[0]) + '/';
        } else if (program == "source" || program == ".") {
            for (const std::string& path : words.size() > 1 ? values_.expand(words[1]) : Words{})
                for (const std::string& setting : files_.settings_in(normal_path(values_.directory, path)))
                    take_assignment(setting);
        } else if (!values_.follow(command) && !holds(not_readers, program)) {
            take_program(command);
        }
    }

    void take_program(const ShellCommand& command) {
        const Words& words = command.words;
        const bool writes_all = holds(writers, command.program());
        Words operands;
        for (size_t i = launched_program(words) + 1; i < words.size() && words[i] != "<<<"; ++i) {
            const std::string& word = words[i];
            if (holds(command.streams, word)) continue; // Their commands are taken by themselves.
            const bool is_output = writes_all || (i + 1 == words.size() && holds(copiers, command.program()));
            // A bare word is far more often a subcommand than a file, and is not worth a look.
            const bool may_be_path =
                word.find_first_of("/.$`*-=") != std::string::npos || parse_number(word) || takes_prefix(words[i - 1]);
            const Words values = may_be_path || is_output ? values_.expand(word) : Words{};
            if (values.empty() && may_be_path) note_unknown(word, words[i - 1], is_output);
            if (is_output)
                note_outputs(values, false);
            else if (values.empty())
                operands.emplace_back();
            else
                operands.insert(operands.end(), values.begin(), values.end());
        }
        parameters_.take_arguments(base_name(words[std::min(launched_program(words), words.size() - 1)]), operands);
        take_operands(operands);
    }

    /// For a word whose value is not known, and the one before it.
    void note_unknown(std::string_view word, std::string_view option, bool is_output) {
        if (word.find('=') < word.find_first_of("$`"))
            option = take_until(word, '=');
        else if (!option.starts_with('-'))
            option = "";
        if (is_output || names_output(option) || names_output(variable_named(word.substr(0, word.find('/')))))
            output_words_.emplace(word);
        else if (!output_words_.contains(std::string(word)) && values_.hides_input(word))
            is_known_ = false;
    }

    void take_operands(const Words& operands) {
        Words read;
        Words prefixes;
        std::string_view option; // just before the operand
        for (const std::string& operand : operands) {
            const size_t equals = operand.find('=');
            const bool is_option = operand.starts_with('-');
            const bool has_key = equals != std::string::npos && operand.find('/') > equals;
            const std::string value = has_key ? operand.substr(equals + 1) : is_option ? "" : operand;
            if (has_key ? names_output(operand.substr(0, equals)) : !is_option && names_output(option))
                note_outputs({value}, true);
            else if (option == "-deffnm") // GROMACS writes the other files of that name.
                read.push_back(value + ".tpr");
            else if (!value.empty() && (!parse_number(value) || holds(call_.arguments, value)))
                read.push_back(value);
            if (!value.empty() && !read.empty() && read.back() == value &&
                (contains(value, "/") || takes_prefix(option)))
                prefixes.push_back(value);
            option = is_option && !has_key ? std::string_view(operand) : "";
        }
        for (const std::string& prefix : prefixes) note_prefix(normal_path(values_.directory, prefix));
        for (const std::string& value : read) {
            if (value.find_first_of("\n;()$<") != std::string::npos) continue; // code for an interpreter
            for (const std::string& path : braces_expanded(value)) note_input(path);
            // It may be a list of files, or one whose name has a space.
            if (value.find_first_of(" \t,") == std::string::npos || contains(value, "{")) continue;
            for (const std::string_view word : split_words(value))
                for (const std::string_view path : split(word, ','))
                    if (path.find_first_of("/.") != std::string_view::npos) note_input(std::string(path));
        }
    }

    void note_outputs(const Words& paths, bool with_contents) {
        for (const std::string& path : paths) {
            if (path.empty()) continue;
            const std::string normal = normal_path(values_.directory, path);
            outputs_.insert(normal);
            if (with_contents && !is_at_or_under(call_.directory, normal)) output_folders_.push_back(normal);
        }
    }

    void note_prefix(const std::string& prefix) {
        if (is_no_input(prefix) || prefix.find_first_of("*?[{") != std::string::npos) return;
        for (const std::string& path : files_.with_prefix(prefix))
            if (!path.ends_with(".log")) add_input(path);
    }

    bool is_missing(const std::string& path) {
        const std::string normal = normal_path(values_.directory, path);
        return path.find_first_of("/.") != std::string::npos && !parse_number(path) && !is_no_input(normal) &&
               files_.matches(values_.directory, path).empty() && files_.with_prefix(normal).empty();
    }

    void note_input(const std::string& path) {
        if (named_.size() >= most_paths) return files_.give_up();
        named_.insert(path);
        if (!call_.parents.empty() && is_missing(path)) files_.note_missing();
        if (path.find_first_of("*?[") == std::string::npos) return add_input(path);
        for (const std::string& match : files_.matches(values_.directory, path)) add_input(match);
    }

    void add_input(const std::string& path) {
        constexpr auto of_the_system =
            std::to_array<std::string_view>({"/dev", "/proc", "/sys", "/usr", "/etc", "/bin"});
        std::string normal = normal_path(values_.directory, path);
        // A folder that holds the job's own holds all its outputs too.
        if (is_at_or_under(call_.directory, normal) || is_code_file(normal) || is_no_input(normal) || normal == "/tmp")
            return;
        const bool is_own = is_at_or_under(normal, call_.directory);
        if (is_own || std::ranges::none_of(of_the_system, [&](auto folder) { return is_at_or_under(normal, folder); }))
            inputs_.insert(std::move(normal));
    }

    bool is_no_input(const std::string& path) const {
        const auto holds_it = [&](const std::string& folder) { return is_at_or_under(path, folder); };
        const auto matches = [&](const std::string& pattern) {
            return fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0;
        };
        return outputs_.contains(path) || std::ranges::any_of(output_folders_, holds_it) ||
               std::ranges::any_of(call_.own_files, matches);
    }

    const ScriptCall& call_;
    InputFiles& files_;
    ShellValues values_;
    ParameterSearch parameters_;
    std::set<std::string> inputs_;
    std::set<std::string> outputs_;
    std::set<std::string> output_words_; ///< as the script has them, for those whose value is not known
    Words output_folders_;
    std::set<std::string> named_;
    bool is_known_ = true;
};

/// slurm-*.out for slurm-%j.out.
std::string log_glob(std::string_view pattern) {
    return replace_marks(pattern, [](char /*mark*/, size_t /*width*/) { return "*"; });
}

/// Whether one of the jobs that it waits for may be writing its input, or have yet to.
bool awaits_input(const ScriptCall& call, Instant last_written, const std::optional<StatePaths>& paths) {
    if (call.parents.empty()) return false;
    if (last_written == Instant::max()) return true;
    return paths && std::ranges::any_of(unended_jobs(*paths), [&](const UnendedJob& job) {
               return job.submitted < last_written && holds(call.parents, job.job_id);
           });
}

/// One group for a job that is no array, or whose tasks are alike. None if the time runs out.
std::vector<LikeTasks> task_groups(const ScriptCall& call, const std::optional<StatePaths>& paths,
                                   const Deadline& deadline) {
    InputFiles files(true);
    std::vector<LikeTasks> tasks;
    for (const int number : call.tasks.empty() ? std::vector{-1} : call.tasks) {
        if (deadline.has_passed()) return {};
        tasks.emplace_back(InputSearch(call, files, number).run()).tasks = {number};
    }
    if (files.is_partial() || awaits_input(call, files.last_written(), paths))
        for (LikeTasks& task : tasks) task.input_bytes = 0;
    return grouped(tasks);
}

ScriptCall script_call(const Submission& submission, std::vector<ShellCommand> commands, const std::string& directory,
                       const Words& environment) {
    ScriptCall call{.commands = std::move(commands),
                    .arguments = submission.command_line.script_arguments(),
                    .environment = {"SLURM_SUBMIT_DIR=" + current_directory()},
                    .variables = passed_variables(submission, submission.commands, environment),
                    .directory = normal_path("/", directory)};
    const std::string exports = submission.has("export") ? submission.get("export") : "ALL";
    const auto exported = split(exports, ',');
    for (const std::string_view item : exported) {
        if (!contains(item, "=")) continue;
        call.environment.emplace_back(item);
        if (!contains(submission.script, item.substr(0, item.find('=')))) call.exported.emplace_back(item);
    }
    const bool passes_all = holds(exported, "ALL") || holds(exported, "all");
    const bool expands = submission.script.find_first_of("$~") != std::string::npos;
    for (size_t i = 0; expands && i < environment.size(); ++i) {
        const std::string_view name = std::string_view(environment[i]).substr(0, environment[i].find('='));
        // Slurm's own are those of the job that submits this one.
        if (!name.starts_with("SLURM_") && (passes_all || holds(exported, name) || name == "HOME" || name == "USER"))
            call.environment.push_back(environment[i]);
    }
    if (submission.has("array") && contains(submission.script, "SLURM_ARRAY_TASK_ID"))
        call.tasks = parse_task_set(submission.get("array")).value_or(std::vector<int>{});
    for (const Dependency::Term& term : parse_dependency(submission.get("dependency")).terms)
        call.parents.emplace_back(array_id(std::string_view(term.job).substr(0, term.job.find('+'))));
    if (!submission.script_path.empty())
        call.own_files.push_back(normal_path(current_directory(), submission.script_path));
    for (const std::string& log : {std::string("slurm-%j.out"), submission.get("output"), submission.get("error")})
        if (!log.empty()) call.own_files.push_back(normal_path(directory, log_glob(log)));
    return call;
}

} // namespace

std::vector<LikeTasks> inputs_of(const Submission& submission, std::vector<ShellCommand> commands,
                                 const std::string& directory, const Words& environment,
                                 const std::optional<StatePaths>& paths) {
    ScriptCall call = script_call(submission, std::move(commands), directory, environment);
    // On a network file system, a look at one task's files may take a millisecond or two.
    const Milliseconds allowed = std::min(Milliseconds(200 + 3 * std::ssize(call.tasks)), Milliseconds(5000));
    // Most scripts name no file, and need no thread.
    InputFiles unseen(false);
    const LikeTasks blind = InputSearch(call, unseen, -1).run();
    if (!unseen.was_asked() && call.tasks.empty()) return {blind};
    auto groups =
        within(allowed, [own = std::move(call), paths, allowed] { return task_groups(own, paths, Deadline(allowed)); });
    return groups && !groups->empty() ? std::move(*groups) : std::vector{blind};
}

} // namespace sfit
