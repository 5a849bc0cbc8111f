#include "wrapper/shell/input_files.hpp"

#include "wrapper/shell/shell_script.hpp"

namespace sfit {
namespace {

using Number = std::optional<std::int64_t>;

class Arithmetic {
public:
    Arithmetic(std::string_view text, const std::function<std::string(std::string_view)>& value_of)
        : rest_(text), value_of_(value_of) {}

    Number whole() {
        const Number value = sum();
        return trim(rest_).empty() ? value : std::nullopt;
    }

private:
    static Number bounded(std::int64_t value) {
        return value > -(1LL << 31) && value < 1LL << 31 ? Number(value) : std::nullopt;
    }

    /// Takes the next character if it is one of these; otherwise zero.
    char take(std::string_view signs) {
        rest_ = trim(rest_);
        const char sign = !rest_.empty() && contains(signs, rest_.substr(0, 1)) ? rest_[0] : '\0';
        if (sign != 0) rest_.remove_prefix(1);
        return sign;
    }

    Number sum() {
        Number left = product();
        for (char sign = 0; left && (sign = take("+-")) != 0;) {
            const Number right = product();
            left = right ? bounded(sign == '+' ? *left + *right : *left - *right) : right;
        }
        return left;
    }

    Number product() {
        Number left = operand();
        for (char sign = 0; left && (sign = take("*/%")) != 0;) {
            const Number right = operand();
            if (!right || (sign != '*' && *right == 0)) return std::nullopt;
            left = bounded(sign == '*' ? *left * *right : sign == '/' ? *left / *right : *left % *right);
        }
        return left;
    }

    Number operand() {
        if (take("(") != 0) {
            const Number value = sum();
            return take(")") != 0 ? value : std::nullopt;
        }
        const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_name_character));
        rest_.remove_prefix(word.size());
        const Number value = word.empty() || is_digit(word[0]) ? parse_integer(word) : parse_integer(value_of_(word));
        return value ? bounded(*value) : value;
    }

    std::string_view rest_;
    const std::function<std::string(std::string_view)>& value_of_;
};

/// A command's options, with their values if they are among the letters that take one, and its other words.
struct FilterCall {
    std::multimap<char, std::string> options;
    Words operands;

    FilterCall(const Words& words, std::string_view with_values) {
        for (size_t i = 1; i < words.size(); ++i) {
            const std::string& word = words[i];
            if (word.size() < 2 || word[0] != '-') {
                if (word != "<") operands.push_back(word);
            } else if (is_digit(word[1])) {
                options.emplace('n', word.substr(1));
            } else {
                const bool follows = word.size() == 2 && contains(with_values, word.substr(1)) && i + 1 < words.size();
                options.emplace(word[1], follows ? words[++i] : word.substr(2));
            }
        }
    }

    std::string option(char letter, const char* otherwise = "") const {
        const auto found = options.find(letter);
        return found == options.end() ? otherwise : found->second;
    }
};

/// Counted from one; zero is the whole line. A space stands for any run of blanks, as in awk.
std::string_view column_of(std::string_view line, std::int64_t number, char separator) {
    std::string_view cell = line;
    for (; number > 0; --number) {
        if (line.empty()) return {};
        if (separator == ' ') line = trim(line);
        const size_t end = std::min(separator == ' ' ? line.find_first_of(" \t") : line.find(separator), line.size());
        cell = line.substr(0, end);
        line.remove_prefix(std::min(end + 1, line.size()));
    }
    return cell;
}

/// Both are counted from one, and included.
Lines rows_between(const Lines& lines, std::int64_t first, std::int64_t last) {
    first = std::max<std::int64_t>(first, 1);
    last = std::min<std::int64_t>(last, std::ssize(lines));
    return first > last ? Lines{} : Lines(lines.begin() + (first - 1), lines.begin() + last);
}

std::string without_blanks(std::string text) {
    std::erase_if(text, [](char c) { return is_space(c) || c == '"'; });
    return text;
}

/// 3p, 3q;d, 3!d, 3{p;q}, 3,5p and 1d.
std::optional<Lines> by_sed(const std::string& script, const Lines& lines) {
    const size_t end = std::min(script.find_first_not_of("0123456789,"), script.size());
    const auto range = split(std::string_view(script).substr(0, end), ',');
    const Number first = parse_integer(range.front());
    const Number last = parse_integer(range.back());
    const std::string action = script.substr(end);
    if (script == "1d") return rows_between(lines, 2, std::ssize(lines));
    if (!first || !last || !holds(Words{"p", "q;d", "!d", "{p;q}", "{p;q;}"}, action)) return std::nullopt;
    return rows_between(lines, *first, *last);
}

/// NR==SUM, NR>SUM or $N==SUM, then {print $N}; either part may be missing.
std::optional<Lines> by_awk(std::string_view script, const FilterCall& call, Lines lines) {
    const std::function value_of = [&](std::string_view name) {
        for (const auto& [letter, setting] : call.options)
            if (std::string_view value = setting; letter == 'v' && take_until(value, '=') == name)
                return std::string(value);
        return std::string();
    };
    const std::string given = call.option('F', " ");
    const char separator = given == "\\t" || given.empty() ? '\t' : given[0];
    std::string_view condition = take_until(script, '{');
    if (script.starts_with("if(")) {
        condition = script.substr(3, script.find("print") - 3);
        script.remove_prefix(3 + condition.size());
        condition = condition.substr(0, condition.rfind(')'));
    }
    if (!condition.empty()) {
        const size_t sign = std::min(condition.find_first_of("=>"), condition.size());
        std::string_view subject = condition.substr(0, sign);
        condition.remove_prefix(sign);
        const bool equals = take_prefix(condition, "==");
        const Number value = equals || take_prefix(condition, ">") ? evaluated(condition, value_of) : std::nullopt;
        const Number key = take_prefix(subject, "$") && equals ? parse_integer(subject) : std::nullopt;
        if (!value || (!key && subject != "NR" && subject != "FNR")) return std::nullopt;
        if (key)
            std::erase_if(lines, [&](auto line) { return parse_integer(column_of(line, *key, separator)) != value; });
        else
            lines = equals ? rows_between(lines, *value, *value) : rows_between(lines, *value + 1, std::ssize(lines));
    }
    script = script.substr(0, script.find_first_of(";}"));
    if (script.empty() || script == "print") return lines;
    const Number column = take_prefix(script, "print$") ? parse_integer(script) : std::nullopt;
    if (!column) return std::nullopt;
    for (std::string_view& line : lines) line = column_of(line, *column, separator);
    return lines;
}

} // namespace

std::optional<Lines> filtered(const Words& command, Lines input, const std::function<Lines(const std::string&)>& read) {
    const std::string program = command.empty() ? "" : command[0].substr(command[0].rfind('/') + 1);
    const bool is_awk = program == "awk" || program == "gawk";
    if (program == "tr") // Values are trimmed anyway.
        return holds(command, "-d") &&
                       holds(Words{"\\r", "\\n", "\\r\\n", "\\n\\r", "\n", " ", "[:space:]"}, command.back())
                   ? std::optional(input)
                   : std::nullopt;
    if (!is_awk && !holds(Words{"sed", "cat", "head", "tail", "cut"}, program)) return std::nullopt;
    const std::string_view known = is_awk ? "Fv" : program == "cut" ? "df" : program == "cat" ? "" : "n";
    const FilterCall call(command, program == "sed" ? "" : known);
    for (const auto& [letter, value] : call.options)
        if (!contains(known, {&letter, 1})) return std::nullopt;
    const size_t scripts = is_awk || program == "sed" ? 1 : 0;
    if (call.operands.size() < scripts || call.operands.size() > scripts + 1) return std::nullopt;
    if (call.operands.size() > scripts) input = read(call.operands.back());

    if (is_awk) return by_awk(without_blanks(call.operands[0]), call, std::move(input));
    if (program == "sed") return by_sed(without_blanks(call.operands[0]), input);
    if (program == "cat") return input;
    std::string amount = program == "cut" ? call.option('f') : call.option('n', "10");
    const bool from_start = amount.starts_with('+');
    const Number number = all_digits(amount.erase(0, from_start ? 1 : 0)) ? parse_integer(amount) : std::nullopt;
    if (!number) return std::nullopt;
    if (program == "head") return rows_between(input, 1, *number);
    if (program == "tail")
        return rows_between(input, from_start ? *number : std::ssize(input) - *number + 1, std::ssize(input));
    for (std::string_view& line : input) line = column_of(line, *number, call.option('d', "\t").c_str()[0]);
    return input;
}

std::optional<std::int64_t> evaluated(std::string_view sum,
                                      const std::function<std::string(std::string_view)>& value_of) {
    constexpr size_t longest = 200;
    return sum.size() <= longest ? Arithmetic(sum, value_of).whole() : std::nullopt;
}

} // namespace sfit
