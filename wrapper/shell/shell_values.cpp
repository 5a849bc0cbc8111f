#include "wrapper/shell/shell_values.hpp"

#include "common/os/files.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

namespace sfit {
namespace {

constexpr size_t most_values = 10000;
constexpr size_t longest_value = 4096;
constexpr auto counters = std::to_array<std::string_view>({"wc", "stat", "du", "expr", "bc"});
constexpr auto of_the_node = std::to_array<std::string_view>(
    {"nproc", "date", "hostname", "uname", "mktemp", "whoami", "id", "which", "scontrol", "conda", "micromamba"});

/// Takes what stands before the bracket that closes one already open, and that bracket.
std::string_view take_bracketed(std::string_view& text, char opening, char closing) {
    size_t end = 0;
    for (int open = 1; end < text.size(); ++end) {
        open += text[end] == opening ? 1 : text[end] == closing ? -1 : 0;
        if (open == 0) break;
    }
    const std::string_view inside = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    return inside;
}

std::string_view take_name(std::string_view& text, bool braced) {
    auto length = static_cast<size_t>(std::ranges::find_if_not(text, is_name_character) - text.begin());
    if (!text.empty() && (length == 0 || (!braced && is_digit(text[0])))) length = 1;
    const std::string_view name = text.substr(0, length);
    text.remove_prefix(length);
    return name;
}

/// ${value%pattern} and its three kin.
std::string trimmed(const std::string& value, const std::string& pattern, bool at_end, bool longest) {
    for (size_t i = 0; i <= value.size(); ++i) {
        const size_t length = longest ? value.size() - i : i;
        const size_t kept = value.size() - length;
        if (fnmatch(pattern.c_str(), value.substr(at_end ? kept : 0, length).c_str(), 0) == 0)
            return value.substr(at_end ? 0 : length, kept);
    }
    return value;
}

bool looks_like_path(std::string_view text) { return text.find_first_of("/.") != std::string_view::npos; }

/// The i of `((i++))`, `let i=1` or `i+=x`; empty if the word changes nothing.
std::string_view changed_in(std::string_view word) {
    const std::string_view before = word.substr(0, word.find_first_not_of("( +-"));
    word.remove_prefix(before.size());
    const std::string_view name = take_name(word, true);
    const std::string_view sign = trim(word).substr(0, 2);
    const bool changes = before.find_first_of("+-") != std::string_view::npos || sign == "++" || sign == "--" ||
                         (contains(sign, "=") && !holds(Words{"==", "<=", ">=", "!="}, sign));
    return changes ? name : "";
}

} // namespace

Words ShellValues::value_of(std::string_view name) const {
    if (name == "@" || name == "*") return arguments;
    if (const auto place = all_digits(name) ? parse_integer(name) : std::nullopt)
        return *place >= 1 && *place <= std::ssize(arguments) ? Words{arguments[static_cast<size_t>(*place - 1)]}
                                                              : Words{};
    if (const auto own = variables_.find(name); own != variables_.end()) return own->second.value;
    if (name == "PWD") return {directory};
    for (std::string_view entry : environment_)
        if (take_until(entry, '=') == name) return {std::string(entry)};
    return {};
}

Words ShellValues::use(std::string_view name) {
    // Arguments that the script parses have been judged as a program's, and a function's are not followed.
    hides_ = name == "OPTARG" || (all_digits(name) && name != "0") ? Hides::part : Hides::nothing;
    if (const auto own = variables_.find(name); own != variables_.end()) {
        own->second.is_used = true;
        hides_ = own->second.hides;
    }
    Words value = value_of(name);
    if (!value.empty() || (name.size() == 1 && !is_name_character(name[0]) && !contains("@*#?$!", name)))
        hides_ = Hides::path;
    return value;
}

bool ShellValues::hides_input(std::string_view word) {
    if (!expand(word).empty() || hides_ == Hides::nothing || is_code_file(word)) return false;
    const bool is_substitution = word.starts_with("$(") || word.starts_with('`');
    if (is_substitution || !variable_named(word).empty())
        return hides_ == Hides::path || (is_substitution && !word.ends_with(')') && !word.ends_with('`'));
    return looks_like_path(word) && !contains(word.substr(0, word.find_first_of("$`")), " ");
}

Words ShellValues::expand(std::string_view word) {
    constexpr int deepest = 8;
    if (depth_ >= deepest) return {};
    ++depth_;
    Words values = word.starts_with("~/") && take_prefix(word, "~") ? value_of("HOME") : Words{""};
    while (!word.empty() && !values.empty()) {
        std::string plain(word.substr(0, word.find_first_of("$`")));
        word.remove_prefix(plain.size());
        std::ranges::replace(plain, quoted_dollar, '$');
        const Words endings = word.empty() ? Words{""} : take_expansion(word);
        if (values.size() * endings.size() > most_values) files_.give_up();
        Words longer;
        for (const std::string& start : values)
            for (size_t i = 0; i < endings.size() && longer.size() < most_values; ++i)
                longer.push_back((start + plain + endings[i]).substr(0, longest_value));
        values = std::move(longer);
    }
    --depth_;
    if (!values.empty()) hides_ = Hides::path;
    return values;
}

Words ShellValues::take_expansion(std::string_view& text) {
    if (take_prefix(text, "`")) return output_of(take_until(text, '`'));
    if (take_prefix(text, "${")) return parameter(take_bracketed(text, '{', '}'));
    if (!take_prefix(text, "$(")) {
        text.remove_prefix(1);
        return use(take_name(text, false));
    }
    const std::string_view inside = take_bracketed(text, '(', ')');
    if (!inside.starts_with('(')) return output_of(inside);
    const auto value = number(inside);
    if (!value) hides_ = std::max(hides_, Hides::part);
    return value ? Words{std::to_string(*value)} : Words{};
}

std::optional<std::int64_t> ShellValues::number(std::string_view sum) {
    return evaluated(join(expand(sum), " "), [&](std::string_view name) { return join(use(name), " "); });
}

Words ShellValues::parameter(std::string_view text) {
    Words values = use(take_name(text, true));
    if (take_prefix(text, "[")) {
        const std::string_view index = take_bracketed(text, '[', ']');
        if (index != "@" && index != "*" && !values.empty()) {
            const std::int64_t place = number(index).value_or(-1);
            values = place >= 0 && place < std::ssize(values) ? Words{values[static_cast<size_t>(place)]} : Words{};
            note_picked();
        }
    }
    if (text.empty() || text.starts_with(":?") || text.starts_with('?')) return values;
    if (take_prefix(text, ":-") || take_prefix(text, ":=") || take_prefix(text, "-")) {
        std::string otherwise(text);
        std::erase(otherwise, '"');
        return (values.empty() ? hides_ != Hides::path : values[0].empty()) ? expand(otherwise) : values;
    }
    const std::string sign(text.substr(0, 1));
    if (values.empty() || !contains("%#/", sign)) return {};
    text.remove_prefix(1);
    const bool doubled = take_prefix(text, sign);
    const std::string pattern = join(expand(sign == "/" ? take_until(text, '/') : text), " ");
    for (std::string& value : values) {
        if (sign != "/")
            value = trimmed(value, pattern, sign == "%", doubled);
        else if (const size_t at = value.find(pattern); at != std::string::npos)
            value.replace(at, pattern.size(), join(expand(text), " "));
    }
    return values;
}

Lines ShellValues::kept(const Words& lines) {
    Lines views;
    for (const std::string& line : lines) views.emplace_back(texts_.emplace_back(line));
    return views;
}

Words ShellValues::output_of(std::string_view commands) {
    const ShellScript script = read_shell_script(commands);
    hides_ = Hides::path;
    if (script.commands.empty()) return {};
    // Those of inner substitutions come before the command that holds them.
    auto first = script.commands.end() - 1;
    while (first != script.commands.begin() && (first - 1)->piped) --first;
    std::optional<Lines> lines = Lines{};
    for (auto command = first; lines && command != script.commands.end(); ++command) {
        // A listing is sorted already.
        if (command->words == Words{"sort"} && command == first + 1 && first->program() == "ls") continue;
        Words words;
        for (auto word = command->words.begin(); lines && word != command->words.end(); ++word) {
            if (*word == "<<<") {
                lines = kept(input_of(command->words));
                break;
            }
            const Words values = expand(*word);
            if (values.empty()) lines.reset();
            words.insert(words.end(), values.begin(), values.end());
        }
        lines = !lines || words.empty() ? std::nullopt : printed_by(words, std::move(*lines));
    }
    note_picked();
    for (auto command = first; !lines && command != script.commands.end(); ++command) {
        if (holds(counters, command->program())) hides_ = std::max(hides_, Hides::part);
        if (holds(of_the_node, command->program())) hides_ = Hides::nothing;
    }
    Words output;
    for (const std::string_view line : lines.value_or(Lines{})) output.emplace_back(trim(line));
    return output;
}

std::optional<Lines> ShellValues::printed_by(const Words& command, Lines input) {
    const std::string& program = command[0];
    const auto read = [&](const std::string& path) { return files_.lines_of(normal_path(directory, path)); };
    Words operands(command.begin() + 1, command.end());
    std::erase_if(operands, [](const std::string& word) { return word.starts_with('-'); });
    if (program == "pwd") return kept({directory});
    if (program == "echo") return kept({join(operands, " ")});
    if (program == "ls") {
        const std::string pattern = operands.empty() ? "." : operands[0];
        const bool is_glob = pattern.find_first_of("*?[") != std::string::npos;
        const auto keeps_order = [&](const std::string& word) {
            return !word.starts_with('-') || word == "-1" ||
                   (is_glob && (word == "-d" || word == "-1d" || word == "-d1"));
        };
        if (operands.size() > 1 || !std::ranges::all_of(command, keeps_order)) return std::nullopt;
        const Words& paths = is_glob ? matches(directory, pattern) : matches(path_in(directory, pattern), "*");
        return Lines(paths.begin(), paths.end());
    }
    if (operands.empty()) return filtered(command, std::move(input), read);
    if (program == "<") return read(operands[0]);
    if (program == "realpath" || program == "readlink") return kept({path_in(directory, operands[0])});
    if (program == "dirname") return kept({folder_of(operands[0])});
    if (program == "basename")
        return kept({trimmed(base_name(operands[0]), operands.size() > 1 ? operands[1] : "", true, false)});
    if (program == "printf" && operands.size() == 2 && operands[0].size() == 4 && operands[0].starts_with("%0") &&
        is_digit(operands[0][2]))
        return kept({fmt::format("{:0>{}}", operands[1], operands[0][2] - '0')});
    return filtered(command, std::move(input), read);
}

const Words& ShellValues::matches(const std::string& folder, const std::string& pattern) {
    for (const char* name : {"LC_ALL", "LC_COLLATE", "LANG"})
        if (const std::string locale = join(value_of(name), ""); !locale.empty())
            return files_.matches(folder, pattern, locale);
    return files_.matches(folder, pattern);
}

Words ShellValues::items_of(const Words& words) {
    Words items;
    const auto add = [&](const std::string& item) {
        if (items.size() >= most_values) return files_.give_up();
        if (item.find_first_of("*?[") == std::string::npos) return items.push_back(item);
        const Words& paths = matches(directory, item);
        items.insert(items.end(), paths.begin(), paths.end());
    };
    for (const std::string& word : words) {
        const Words values = expand(word);
        if (values.empty() && hides_ != Hides::nothing) return {};
        for (const std::string& value : values)
            for (const std::string_view piece : split_words(value))
                for (const std::string& item : braces_expanded(std::string(piece))) add(item);
    }
    return items;
}

void ShellValues::assign(std::string_view assignment) {
    const std::string_view name = take_until(assignment, '=');
    const auto items = split(assignment.substr(assignment.empty() ? 0 : 1), list_mark);
    Words value = assignment.starts_with(list_mark) ? items_of({items.begin(), items.end()}) : expand(assignment);
    // Two values with no use between them are those of two branches.
    if (const auto old = variables_.find(name);
        !value.empty() && old != variables_.end() && !old->second.is_used && old->second.value != value) {
        hides_ = looks_like_path(join(value, "") + join(old->second.value, "")) ? Hides::path : Hides::part;
        value.clear();
    }
    set(name, std::move(value));
}

/// The lines that a command gets by `<` or `<<<`.
Words ShellValues::input_of(const Words& words) {
    if (words.size() < 2) return {};
    const std::string& sign = words[words.size() - 2];
    if (sign == "<<<") return expand(words.back());
    const Words paths = sign == "<" ? expand(words.back()) : Words{};
    if (paths.empty()) return {};
    const Lines& lines = files_.lines_of(normal_path(directory, paths[0]));
    return {lines.begin(), lines.end()};
}

void ShellValues::read_columns(const ShellCommand& command) {
    const Words lines = input_of(command.words);
    const std::string_view line = lines.empty() ? std::string_view() : trim(lines[0]);
    auto cells = split_words(line);
    for (std::string_view setting : command.assignments)
        if (take_prefix(setting, "IFS=") && !setting.empty() && setting != " ") cells = split(line, setting[0]);
    size_t column = 0;
    for (size_t i = 1; i < command.words.size() && !command.words[i].starts_with('<'); ++i) {
        const std::string& name = command.words[i];
        if (name.starts_with('-')) continue;
        if (command.words[i - 1].starts_with('-') && command.words[i - 1].ends_with('a'))
            return set(name, {cells.begin(), cells.end()});
        set(name, column < cells.size() && !line.empty() ? Words{std::string(cells[column])} : Words{});
        ++column;
    }
}

bool ShellValues::follow(const ShellCommand& command) {
    const Words& words = command.words;
    const std::string_view program = command.program();
    hides_ = Hides::path;
    if (program == "let" || words[0].starts_with("((") || (program == "for" && words.back().starts_with("(("))) {
        hides_ = Hides::part;
        set(changed_in(words.back()), {});
    } else if (const auto name = changed_in(words[0]);
               !name.empty() && words[0].starts_with(std::string(name) + "+=")) {
        set(name, {});
    } else if (program == "set" && words.size() > 1 && words[1] == "--") {
        arguments = items_of({words.begin() + 2, words.end()});
    } else if (program == "for") {
        if (words.size() > 1) set(words[1], words.size() > 2 ? items_of({words.begin() + 3, words.end()}) : arguments);
    } else if (program == "read") {
        read_columns(command);
    } else if (program == "mapfile" || program == "readarray") {
        if (words.size() > 3) set(words[words.size() - 3], input_of(words));
    } else if (program == "shift") {
        const std::int64_t count = words.size() > 1 ? number(words[1]).value_or(1) : 1;
        arguments.erase(arguments.begin(),
                        arguments.begin() + std::clamp<std::int64_t>(count, 0, std::ssize(arguments)));
    } else {
        return false;
    }
    return true;
}

Words braces_expanded(const std::string& word) {
    const size_t opening = word.find('{');
    const size_t closing = word.find('}', opening);
    if (closing == std::string::npos || word.find(',', opening) > closing) return {word};
    Words words;
    for (const std::string_view choice : split(std::string_view(word).substr(opening + 1, closing - opening - 1), ','))
        words.push_back(word.substr(0, opening) + std::string(choice) + word.substr(closing + 1));
    return words;
}

} // namespace sfit
