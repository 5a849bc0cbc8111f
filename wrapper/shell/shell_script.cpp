#include "wrapper/shell/shell_script.hpp"

#include <array>
#include <utility>

namespace sfit {
namespace {

bool is_assignment(std::string_view word) {
    const size_t equals = word.find('=');
    return equals != std::string_view::npos && equals > 0 &&
           std::ranges::all_of(word.substr(0, equals), is_name_character);
}

/// Moves the assignments out of the words, and drops whatever else precedes the program.
void find_program(ShellCommand& command) {
    constexpr auto openers = std::to_array<std::string_view>(
        {"if",  "then",  "elif", "else",  "while",   "until",  "do",      "!",     "{",       "time",     "exec",
         "env", "nohup", "nice", "xargs", "command", "setsid", "timeout", "local", "declare", "readonly", "export"});
    Words& words = command.words;
    size_t first = 0;
    for (; first < words.size(); ++first) {
        const std::string& word = words[first];
        const bool is_option = first > 0 && !word.empty() && (word[0] == '-' || is_digit(word[0]));
        if (word == "function")
            ++first;
        else if (is_assignment(word))
            command.assignments.push_back(word);
        else if (!is_option && !holds(openers, word))
            break;
    }
    words.erase(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(std::min(first, words.size())));
}

bool runs_text(const ShellCommand& command) {
    constexpr auto shells = std::to_array<std::string_view>({"sh", "bash", "zsh", "ksh", "ssh", "eval", "trap"});
    return holds(shells, command.program());
}

/// The commands in the arguments of one that runs_text().
std::string text_to_run(const ShellCommand& command) {
    const Words& words = command.words;
    const bool remote = command.program() == "ssh";
    size_t first = 1;
    for (; first < words.size() && words[first].starts_with('-'); ++first)
        if (remote && words[first].size() == 2 && contains("FJilop", words[first].substr(1))) ++first;
    if (remote) ++first;
    if (first >= words.size()) return {};
    if (!remote && command.program() != "eval") return words[first];
    return join({words.begin() + static_cast<std::ptrdiff_t>(first), words.end()}, " ");
}

class ShellReader {
public:
    /// `effort` is how many more bytes may be read a second time, as text inside the script.
    ShellReader(ShellScript& script, std::string_view text, int depth, size_t& effort)
        : script_(script), size_(text.size()), rest_(text), depth_(depth), effort_(effort) {}

    /// To the end of the text or, in a substitution, past the bracket that closes it.
    void read_commands(bool in_substitution = false) {
        int brackets = 0;
        for (bool line_start = true; !rest_.empty();) {
            const char c = rest_[0];
            if (c == '#') {
                if (line_start && depth_ == 0) script_.comments.push_back(size_ - rest_.size());
                take(rest_.find('\n'));
            } else if (starts_arithmetic()) {
                const std::string_view start = rest_;
                take(2);
                read_arithmetic();
                command_.words.emplace_back(start.substr(0, start.size() - rest_.size()));
            } else if (c == '<' || c == '>' || rest_.starts_with("&>")) {
                read_redirection();
            } else if (contains(";&|()\n", {&c, 1})) {
                if (!take_prefix(rest_, "||") && take(1) == "|") command_.output_used = command_.piped = true;
                end_command();
                if (c == '\n') read_here_documents();
                // The bracket after a pattern of `case` closes nothing.
                brackets = std::max(brackets + (c == '(' ? 1 : c == ')' ? -1 : 0), open_cases_ > 0 ? 0 : -1);
                if (in_substitution && brackets < 0) return;
            } else if (is_space(c) || rest_.starts_with("\\\n")) {
                take(c == '\\' ? 2 : 1);
            } else {
                read_argument();
            }
            line_start = c == '\n' || (line_start && is_space(c));
        }
        end_command();
    }

private:
    static constexpr int deepest = 8;

    std::string_view take(size_t count) {
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(taken.size());
        return taken;
    }

    void skip_blanks() { take(rest_.find_first_not_of(" \t")); }

    void read_inner(std::string text) {
        std::ranges::replace(text, quoted_dollar, '$');
        std::ranges::replace(text, list_mark, ' ');
        effort_ -= std::min(effort_, text.size());
        if (depth_ < deepest && effort_ > 0) ShellReader(script_, text, depth_ + 1, effort_).read_commands();
    }

    /// From after its opening bracket. Returns the text with the closing one.
    std::string_view read_substitution() {
        ShellReader inner(script_, rest_, depth_ + 1, effort_);
        inner.read_commands(true);
        return take(rest_.size() - inner.rest_.size());
    }

    /// Two brackets that do not close together open two subshells.
    bool starts_arithmetic() const {
        constexpr size_t longest = 1000;
        const std::string_view text = rest_.starts_with("((") ? rest_.substr(2, longest) : "";
        for (size_t at = 0, open = 1; at < text.size(); ++at) {
            open += text[at] == '(' ? 1U : 0U;
            if (text[at] == ')' && --open == 0) return text.substr(at).starts_with("))");
        }
        return false;
    }

    /// From after the opening of $'...'.
    std::string read_escaped_text() {
        std::string text;
        while (!rest_.empty() && !take_prefix(rest_, "'")) {
            const bool is_escaped = take_prefix(rest_, "\\");
            const std::string_view c = take(1);
            if (is_escaped && !contains("nt'\"\\", c)) text += '\\';
            text += !is_escaped ? c : c == "n" ? "\n" : c == "t" ? "\t" : c;
        }
        return text;
    }

    void read_arithmetic() {
        for (int open = 2; open > 0 && !rest_.empty();) {
            if (depth_ < deepest && !rest_.starts_with("$((") && take_prefix(rest_, "$(")) {
                read_substitution();
            } else {
                const char c = take(1)[0];
                open += c == '(' ? 1 : c == ')' ? -1 : 0;
            }
        }
    }

    static std::string literal(std::string_view text) {
        std::string word(text);
        std::ranges::replace(word, '$', quoted_dollar);
        return word;
    }

    /// Returns it as it is written, having noted the commands in it.
    std::string_view read_expansion() {
        const std::string_view start = rest_;
        if (take_prefix(rest_, "`")) {
            read_inner(std::string(take_until(rest_, '`')));
        } else if (take_prefix(rest_, "${")) {
            take_until(rest_, '}');
        } else if (take_prefix(rest_, "$((")) {
            read_arithmetic();
        } else if (depth_ < deepest && take_prefix(rest_, "$(")) {
            read_substitution();
        } else {
            take(1);
        }
        return start.substr(0, start.size() - rest_.size());
    }

    std::string read_word() {
        std::string word;
        for (bool quoted = false; !rest_.empty();) {
            const char c = rest_[0];
            if (!quoted && (is_space(c) || contains(";&|()<>", {&c, 1}))) break;
            if (!quoted && take_prefix(rest_, "$'")) {
                word += literal(read_escaped_text());
            } else if (c == '$' || c == '`') {
                word += read_expansion();
            } else if (take_prefix(rest_, "\\")) {
                if (quoted && !contains("$`\"\\\n", rest_.substr(0, 1))) word += '\\';
                if (!take_prefix(rest_, "\n")) word += literal(take(1));
            } else if (!quoted && take_prefix(rest_, "'")) {
                word += literal(take_until(rest_, '\''));
            } else if (take_prefix(rest_, "\"")) {
                quoted = !quoted;
            } else {
                word += take(1);
            }
        }
        return word;
    }

    std::string read_list() {
        std::string items;
        while (!rest_.empty() && !take_prefix(rest_, ")")) {
            if (rest_[0] == '#')
                take_until(rest_, '\n');
            else if (is_space(rest_[0]) || contains(";&|(<>", rest_.substr(0, 1)))
                take(1);
            else if (const std::string item = read_word(); !item.empty())
                (items += list_mark) += item;
        }
        return items;
    }

    /// Returns false unless one comes next.
    bool read_input_redirection() {
        Words& words = command_.words;
        if (depth_ < deepest && take_prefix(rest_, "<(")) {
            if (!words.empty() && words.back() == "<") words.back() = "<<<";
            words.push_back("$(" + std::string(read_substitution()));
            command_.streams.push_back(words.back());
            return true;
        }
        const std::string_view sign = rest_.starts_with("<<") ? "<<<" : "<";
        if (!take_prefix(rest_, sign)) return false;
        words.emplace_back(sign);
        return true;
    }

    void read_argument() {
        std::string word = read_word();
        if (word.ends_with('=') && take_prefix(rest_, "(")) word += read_list();
        if (!all_digits(word) || !rest_.starts_with('>')) command_.words.push_back(std::move(word));
    }

    /// A file that is read stays among the words, as in `sbatch <job.sh`.
    void read_redirection() {
        if (read_input_redirection()) return;
        const bool here = take_prefix(rest_, "<<");
        take(rest_.find_first_not_of(here ? "-" : "&>|"));
        skip_blanks();
        std::string word = read_word();
        if (here) {
            if (!word.empty() && !is_digit(word[0])) delimiter_ = std::move(word); // or it is a shift
        } else if (!all_digits(word) && !word.starts_with("/dev/")) {
            command_.output_used = true;
            command_.written.push_back(std::move(word));
        }
    }

    void read_here_documents() {
        for (const auto& [delimiter, index] : std::exchange(awaited_, {})) {
            std::string body;
            while (!rest_.empty()) {
                const std::string_view line = take_until(rest_, '\n');
                if (line.substr(std::min(line.find_first_not_of('\t'), line.size())) == delimiter) break;
                (body += line) += '\n';
            }
            if (runs_text(script_.commands[index])) read_inner(body);
            script_.commands[index].input = std::move(body);
        }
    }

    void end_command() {
        ShellCommand command = std::exchange(command_, {});
        if (command.words.empty() && delimiter_.empty()) return;
        find_program(command);
        open_cases_ += command.program() == "case" ? 1 : command.program() == "esac" ? -1 : 0;
        for (std::string_view value : command.assignments) {
            const std::string_view name = take_until(value, '=');
            script_.variables.emplace(name, value);
        }
        if (runs_text(command)) read_inner(text_to_run(command));
        if (!command.words.empty()) read_if_in_variable(command.words);
        if (!delimiter_.empty()) awaited_.emplace_back(std::exchange(delimiter_, {}), script_.commands.size());
        script_.commands.push_back(std::move(command));
    }

    /// For a program that is named by a variable, with the value that it was last given.
    void read_if_in_variable(Words words) {
        auto [first, end] = script_.variables.equal_range(variable_named(words[0]));
        if (first == end || (--end)->second.size() > effort_) return;
        words[0] = end->second;
        read_inner(join(words, " "));
    }

    ShellScript& script_;
    size_t size_;
    std::string_view rest_;
    int depth_;
    size_t& effort_;
    int open_cases_ = 0;
    ShellCommand command_;
    std::string delimiter_;                               ///< of its here-document
    std::vector<std::pair<std::string, size_t>> awaited_; ///< this line's delimiters, each with its command's index
};

} // namespace

std::string_view ShellCommand::program() const {
    return words.empty() ? "" : std::string_view(words[0]).substr(words[0].rfind('/') + 1);
}

ShellScript read_shell_script(std::string_view text) {
    constexpr size_t longest = 1 << 20; // what follows is data, such as an archive
    ShellScript script;
    size_t effort = longest;
    ShellReader(script, text.substr(0, longest), 0, effort).read_commands();
    return script;
}

bool is_code_file(std::string_view path) {
    constexpr auto endings =
        std::to_array<std::string_view>({".py", ".sh", ".bash", ".R", ".r", ".pl", ".jl", ".m", ".rb", ".js", ".jar",
                                         ".so", ".exe", ".x", ".sif", ".simg", ".sbatch", ".slurm"});
    return holds(endings, path.substr(std::min(path.rfind('.'), path.size())));
}

std::string_view variable_named(std::string_view word) {
    if (!take_prefix(word, "$")) return {};
    const bool braced = take_prefix(word, "{");
    const std::string_view name(word.begin(), std::ranges::find_if_not(word, is_name_character));
    return (braced ? word.find('}') + 1 : name.size()) == word.size() ? name : "";
}

} // namespace sfit
