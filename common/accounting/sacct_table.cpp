#include "common/accounting/sacct_table.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr std::array<std::string_view, static_cast<size_t>(Column::count)> column_names{
    "JobID", "JobIDRaw", "User",       "JobName",   "Partition",      "State",     "ExitCode", "Submit",   "Start",
    "End",   "Elapsed",  "ElapsedRaw", "Timelimit", "TimelimitRaw",   "ReqMem",    "ReqCPUS",  "ReqNodes", "ReqTRES",
    "NCPUS", "NNodes",   "NTasks",     "MaxRSS",    "TRESUsageInTot", "AllocTRES", "TotalCPU", "NodeList", "SLUID"};

std::optional<Column> column_named(const std::string& lowered) {
    if (lowered == "alloccpus") return Column::cpus;
    if (lowered == "allocnodes") return Column::nodes;
    for (size_t i = 0; i < column_names.size(); ++i)
        if (lower_case(column_names.at(i)) == lowered) return static_cast<Column>(i);
    return std::nullopt;
}

bool is_rule(std::string_view line) {
    return contains(line, "---") && line.find_first_not_of("- ") == std::string_view::npos;
}

} // namespace

std::string_view name_of(Column column) { return column_names.at(static_cast<size_t>(column)); }

std::optional<SacctTable> SacctTable::from_header(std::string_view line) {
    const std::string lowered = lower_case(line);
    // A shell prompt above the table shows the command, with the same field names.
    if (!contains(lowered, "jobid") || contains(lowered, "sacct ")) return std::nullopt;
    for (const char delimiter : {'\x1f', '|', '\t', ';', ',', '\0'}) {
        SacctTable table;
        table.delimiter_ = delimiter;
        table.header_ = line;
        if (delimiter != 0) table.split_delimited(line);
        table.name_columns(delimiter != 0 ? table.cells_ : split_words(line));
        table.cells_.clear();
        const auto known = std::ranges::count_if(table.positions_, [](int at) { return at >= 0; });
        if (known >= 2 && (table.has(Column::id) || table.has(Column::raw_id))) return table;
    }
    return std::nullopt;
}

void SacctTable::name_columns(const std::vector<std::string_view>& names) {
    positions_.fill(-1);
    width_ = names.size();
    for (size_t i = 0; i < names.size(); ++i) {
        const std::string name = lower_case(trim(names[i]));
        if (const auto column = column_named(name); column && !has(*column))
            positions_.at(static_cast<size_t>(*column)) = static_cast<int>(i);
        if (name == "submitline" || (free_text_ < 0 && (name == "jobname" || name == "comment")))
            free_text_ = static_cast<int>(i);
    }
}

void SacctTable::split_delimited(std::string_view line) {
    // sacct itself never quotes; spreadsheets do.
    cells_.clear();
    unquoted_.clear();
    unquoted_.reserve(line.size());
    for (size_t at = 0; at <= line.size();) {
        size_t end = std::min(line.find(delimiter_, at), line.size());
        std::string_view cell = line.substr(at, end - at);
        if (delimiter_ != '\x1f' && cell.starts_with('"')) {
            const size_t start = unquoted_.size();
            size_t i = at + 1;
            for (; i < line.size() && (line[i] != '"' || line.substr(i, 2) == "\"\""); i += line[i] == '"' ? 2U : 1U)
                unquoted_ += line[i];
            if (i < line.size() && (i + 1 == line.size() || line[i + 1] == delimiter_)) {
                cell = std::string_view(unquoted_).substr(start);
                end = i + 1;
            } else {
                unquoted_.resize(start);
            }
        }
        cells_.push_back(cell);
        at = end + 1;
    }
}

SacctTable::Fit SacctTable::split_fixed(std::string_view line) {
    if (is_rule(line)) {
        // The dashes give the columns' exact places, and the header's words may be cut to fit them.
        spans_.clear();
        std::vector<std::string_view> names;
        for (const auto dashes : split_words(line)) {
            spans_.emplace_back(static_cast<size_t>(dashes.data() - line.data()), dashes.size());
            names.push_back(
                std::string_view(header_).substr(std::min(spans_.back().first, header_.size()), dashes.size()));
        }
        name_columns(names);
        return Fit::not_a_row;
    }
    cells_ = spans_.empty() ? split_words(line) : std::vector<std::string_view>{};
    for (const auto& [start, length] : spans_) {
        if (start > 0 && start <= line.size() && line[start - 1] != ' ') return Fit::too_long;
        cells_.push_back(line.substr(std::min(start, line.size()), length));
    }
    return cells_.size() == width_ ? Fit::whole : Fit::too_long;
}

void SacctTable::rejoin(size_t first, size_t count) {
    const std::string_view last = cells_[first + count];
    for (size_t i = first; i < first + count; ++i)
        if (cells_[i].data() + cells_[i].size() + 1 != cells_[i + 1].data()) return; // it was quoted
    cells_[first] = {cells_[first].data(), last.data() + last.size()};
    const auto next = cells_.begin() + static_cast<std::ptrdiff_t>(first) + 1;
    cells_.erase(next, next + static_cast<std::ptrdiff_t>(count));
}

/// Under --delimiter=, a list such as cpu=2,mem=4G falls apart. A name that comes again starts the next list.
void SacctTable::rejoin_tres_lists() {
    for (size_t i = 0; i + 1 < cells_.size() && cells_.size() > width_;) {
        const std::string_view key = cells_[i + 1].substr(0, cells_[i + 1].find('=') + 1);
        const size_t before = cells_.size();
        if (static_cast<int>(i) != free_text_ && contains(cells_[i], "=") && !key.empty() &&
            !cells_[i].starts_with(key) && !contains(cells_[i], "," + std::string(key)))
            rejoin(i, 1);
        if (cells_.size() == before) ++i;
    }
}

SacctTable::Fit SacctTable::split_row(std::string_view line) {
    if (trim(line).find_first_not_of(delimiter_) == std::string_view::npos) return Fit::not_a_row;
    if (delimiter_ == 0) return split_fixed(line);
    split_delimited(line);
    if (delimiter_ == ',') rejoin_tres_lists();

    if (cells_.size() > width_ && free_text_ >= 0) rejoin(static_cast<size_t>(free_text_), cells_.size() - width_);
    return cells_.size() == width_ ? Fit::whole : cells_.size() < width_ ? Fit::too_short : Fit::too_long;
}

std::string_view SacctTable::cell(Column column) const {
    if (!has(column)) return {};
    const std::string_view text = cells_[static_cast<size_t>(position(column))];
    return column == Column::name && delimiter_ == '\x1f' ? text : trim(text);
}

} // namespace sfit
