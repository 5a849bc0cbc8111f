#pragma once

#include "policy/base/text.hpp"

#include <map>

namespace sfit {

/// One simple command. Its words have lost their quotes, but nothing in them is expanded.
struct ShellCommand {
    Words words;              ///< from the program on, past keywords and launchers such as `then` and `nohup`
    Words assignments;        ///< NAME=value
    Words written;            ///< the files that its output is redirected to
    bool piped = false;       ///< into the next command
    std::string input;        ///< its here-document
    bool output_used = false; ///< it goes to a pipe or a file
    Words streams;            ///< those of its words that were `<(command)`

    /// Without its folder; empty if the command only assigns.
    std::string_view program() const;
};

/// What a script runs, as far as its text shows. It tells a command from a mention of one, and is no judge of syntax.
struct ShellScript {
    std::vector<ShellCommand> commands; ///< with those in substitutions, traps, `eval`, `sh -c` and `ssh`
    std::vector<size_t> comments;       ///< where those start that have a line to themselves
    std::multimap<std::string, std::string, std::less<>> variables; ///< every value that each is given
};

/// The words keep what the shell would still know of them:
/// - a `$` that was quoted is `quoted_dollar`;
/// - `NAME=(a b)` is one assignment, with `list_mark` before each item;
/// - `<` and `<<<` are words of their own, and `< <(command)` is `<<< $(command)`.
constexpr char quoted_dollar = '\x01';
constexpr char list_mark = '\x02';

ShellScript read_shell_script(std::string_view text);

/// Whether a file's name is that of code or of a container's image.
bool is_code_file(std::string_view path);

constexpr bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

/// The name in a word that is only `$NAME` or `${NAME...}`; empty for any other.
std::string_view variable_named(std::string_view word);

} // namespace sfit
