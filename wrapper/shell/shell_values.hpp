#pragma once

#include "wrapper/shell/input_files.hpp"
#include "wrapper/shell/shell_script.hpp"

#include <deque>

namespace sfit {

/// A script's variables, as far as they can be known without running anything. A value is a list: that of an array,
/// of a loop's turns or of a substitution's lines. An empty list is a value that is not known.
class ShellValues {
public:
    /// The environment, as NAME=value, and the files must outlive it.
    ShellValues(const Words& environment, InputFiles& files) : environment_(environment), files_(files) {}

    /// What a word of a script stands for. Globs stay as they are.
    Words expand(std::string_view word);

    /// The items that these words make in a list: split at blanks, and with their globs matched.
    Words items_of(const Words& words);

    /// Whether the word is not known, and may stand for an input.
    bool hides_input(std::string_view word);

    void set(std::string_view name, Words value) { variables_[std::string(name)] = {std::move(value), hides_}; }
    Words value_of(std::string_view name) const;

    /// Follows NAME=value.
    void assign(std::string_view assignment);
    /// Follows `for`, `read`, `mapfile`, `shift` and `set --`, and forgets a variable that is changed in another way.
    /// Returns false for a command that sets none.
    bool follow(const ShellCommand& command);

    std::string directory;
    Words arguments;

private:
    /// What a value that is not known may be.
    enum class Hides {
        path,
        part,    ///< of a path at most, as a number is
        nothing, ///< since it comes from the node or the moment, as $TMPDIR and $(date) do
    };
    struct Variable {
        Words value;
        Hides hides = Hides::path;
        bool is_used = false;
    };

    Words use(std::string_view name);
    /// For what is picked by a value that is not known.
    void note_picked() { hides_ = hides_ == Hides::part ? Hides::path : hides_; }
    Words take_expansion(std::string_view& text);
    Words parameter(std::string_view text);
    Words output_of(std::string_view commands);
    std::optional<Lines> printed_by(const Words& command, Lines input);
    Words input_of(const Words& words);
    void read_columns(const ShellCommand& command);
    std::optional<std::int64_t> number(std::string_view sum);
    /// In the order of the job's locale.
    const Words& matches(const std::string& folder, const std::string& pattern);
    Lines kept(const Words& lines);

    const Words& environment_;
    InputFiles& files_;
    std::map<std::string, Variable, std::less<>> variables_;
    Hides hides_ = Hides::path;     ///< of the value that was last found to be unknown
    std::deque<std::string> texts_; ///< what Lines point into
    int depth_ = 0;
};

/// a1 and a2 for a{1,2}.
Words braces_expanded(const std::string& word);

} // namespace sfit
