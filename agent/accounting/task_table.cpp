#include "agent/accounting/task_table.hpp"

#include "common/os/error.hpp"

#include <nlohmann/json.hpp>

namespace sfit {
namespace {

/// Only a spreadsheet quotes, so a quote counts only around a whole cell.
Words cells_of(std::string_view line, std::string_view separator) {
    Words cells;
    for (size_t at = 0; at <= line.size();) {
        size_t end = std::min(line.find(separator, at), line.size());
        std::string& cell = cells.emplace_back(line.substr(at, end - at));
        if (cell.starts_with('"')) {
            std::string unquoted;
            size_t i = at + 1;
            for (; i < line.size() && (line[i] != '"' || line.substr(i, 2) == "\"\""); i += line[i] == '"' ? 2U : 1U)
                unquoted += line[i];
            if (i < line.size() && (i + 1 == line.size() || line.substr(i + 1).starts_with(separator))) {
                cell = unquoted;
                end = i + 1;
            }
        }
        at = end + separator.size();
    }
    return cells;
}

class TaskColumns {
public:
    /// The separator is the first thing in the header that no column's name could hold.
    explicit TaskColumns(std::string_view header) {
        const auto is_of_name = [](char c) { return is_letter(c) || is_digit(c) || contains("_%\"", {&c, 1}); };
        const auto* const start = std::ranges::find_if_not(header, is_of_name);
        separator_.assign(start, std::find_if(start, header.end(), is_of_name));
        if (separator_.find_first_not_of(' ') != std::string::npos) std::erase(separator_, ' ');
        if (separator_.empty()) separator_ = "\t";
        if (contains("\t,;", separator_.substr(0, 1))) separator_.resize(1); // before a column without a name
        for (const std::string& name : cells_of(header, separator_)) names_.push_back(lower_case(trim(name)));
    }

    TaskRow header() const { return row_of(names_); }

    /// Whether the line goes on with the row's script or environment, which Nextflow writes with their line breaks.
    bool is_rest_of(std::string_view row, std::string_view line) const {
        const size_t place = script_place();
        return place < names_.size() &&
               (cells_of(row, separator_).size() < names_.size() || cells_of(line, separator_).size() <= place);
    }

    /// Nothing for a blank row or another header.
    std::optional<TaskRow> read(std::string_view text) const {
        Words cells = cells_of(text, separator_);
        const auto is_blank = [](const std::string& cell) { return trim(cell).empty(); };
        if (std::ranges::all_of(cells, is_blank)) return std::nullopt;
        while (cells.size() > names_.size() && is_blank(cells.back())) cells.pop_back();
        if (cells.size() > names_.size()) rejoin(cells);
        if (cells.size() != names_.size())
            throw Error("the row has {}, and the header {}", counted(std::ssize(cells), "cell"), names_.size());
        const bool is_header = std::ranges::equal(cells, names_, {}, [](auto& cell) { return lower_case(trim(cell)); });
        return is_header ? std::nullopt : std::optional(row_of(cells));
    }

private:
    size_t script_place() const {
        return static_cast<size_t>(
            std::ranges::find_if(names_, [](const auto& name) { return name == "script" || name == "env"; }) -
            names_.begin());
    }

    /// A script may hold the separator. So may a tag, which the task's name repeats.
    void rejoin(Words& cells) const {
        std::vector<size_t> places;
        for (size_t i = 0; i < names_.size(); ++i)
            if (script_place() < names_.size() ? i == script_place() : names_[i] == "name" || names_[i] == "tag")
                places.push_back(i);
        const size_t surplus = cells.size() - names_.size();
        if (places.empty() || surplus % places.size() != 0) return;
        Words joined = cells;
        for (const size_t place : places) {
            for (size_t i = 0; i < surplus / places.size(); ++i) {
                joined[place] += separator_ + joined[place + 1];
                joined.erase(joined.begin() + static_cast<std::ptrdiff_t>(place) + 1);
            }
            if (names_[place] == "name" && !joined[place].ends_with(')')) return;
        }
        cells = joined;
    }

    TaskRow row_of(const Words& cells) const {
        TaskRow row;
        for (size_t i = 0; i < names_.size(); ++i) row.cells.try_emplace(names_[i], trim(cells[i]));
        return row;
    }

    std::string separator_;
    Words names_;
};

/// Without cells if the line is no object.
TaskRow row_of_json(std::string_view line) {
    TaskRow row;
    if (const auto object = nlohmann::json::parse(line, nullptr, false); object.is_object())
        for (const auto& [key, value] : object.items())
            row.cells[key] = value.is_string()   ? std::string(trim(value.get<std::string>()))
                             : value.is_number() ? value.dump()
                                                 : "-";
    return row;
}

} // namespace

std::string_view TaskRow::operator[](std::string_view column) const {
    const auto cell = cells.find(column);
    return cell == cells.end() || cell->second == "-" || cell->second == "NA" ? "" : std::string_view(cell->second);
}

bool read_task_table(LineReader& lines, const std::string& path, const std::function<bool(const TaskRow&)>& is_header,
                     const std::function<void(const TaskRow&)>& sink) {
    constexpr std::int64_t longest_preamble = 20;
    std::int64_t number = 0;
    std::optional<std::string_view> line;
    const auto advance = [&] {
        ++number;
        return (line = lines.next()).has_value();
    };
    const auto at_line = [&](std::int64_t place, const auto& step) {
        try {
            step();
        } catch (const Error& error) {
            throw Error("{}:{}: {}", printable(path), place, error.what());
        }
    };
    const auto advance_in_preamble = [&] {
        try {
            return advance() && number <= longest_preamble;
        } catch (const Error&) {
            return false; // It is no such text. sacct's JSON, for one, can be a single long line.
        }
    };
    while (advance_in_preamble()) {
        if (trim(*line).starts_with('{')) {
            if (!is_header(row_of_json(*line))) return false;
            for (; line; advance())
                at_line(number, [&] {
                    if (trim(*line).empty()) return;
                    const TaskRow row = row_of_json(*line);
                    if (!is_header(row)) throw Error("the line is no JSON object like the first");
                    sink(row);
                });
            return true;
        }
        const TaskColumns columns(*line);
        if (!is_header(columns.header())) continue;
        for (advance(); line;) {
            const std::int64_t first = number;
            std::string text(*line);
            while (advance() && !text.empty() && text.size() < LineReader::longest_line &&
                   columns.is_rest_of(text, *line))
                (text += '\n') += *line;
            at_line(first, [&] {
                if (const auto row = columns.read(text)) sink(*row);
            });
        }
        return true;
    }
    return false;
}

} // namespace sfit
