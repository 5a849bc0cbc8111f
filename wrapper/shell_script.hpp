#pragma once

#include "policy/base/text.hpp"

#include <map>

namespace sfit {

/// One simple command. Its words have lost their quotes, but nothing in them is expanded.
struct ShellCommand {
    Words words;              ///< from the program on, past keywords and launchers such as `then` and `nohup`
    Words assignments;        ///< NAME=value
    std::string input;        ///< its here-document
    bool output_used = false; ///< it goes to a pipe or a file

    /// Without its folder; empty if the command only assigns.
    std::string_view program() const;
};

/// What a script runs, as far as its text shows. It tells a command from a mention of one, and is no judge of syntax.
struct ShellScript {
    std::vector<ShellCommand> commands;     ///< with those in substitutions, traps, `eval`, `sh -c` and `ssh`
    std::vector<std::string_view> comments; ///< those that have a line to themselves; they point into the text
    std::multimap<std::string, std::string, std::less<>> variables; ///< every value that each is given
};

ShellScript read_shell_script(std::string_view text);

/// The name in a word that is only `$NAME` or `${NAME...}`; empty for any other.
std::string_view variable_named(std::string_view word);

} // namespace sfit
