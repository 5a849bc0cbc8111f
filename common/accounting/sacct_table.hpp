#pragma once

#include "policy/base/text.hpp"

#include <array>

namespace sfit {

/// The sacct fields that sfit reads.
enum class Column {
    id,
    raw_id,
    user,
    name,
    partition,
    state,
    exit_code,
    submit,
    start,
    end,
    elapsed,
    elapsed_raw,
    time_limit,
    time_limit_raw,
    requested_memory,
    requested_cpus,
    requested_nodes,
    requested_tres,
    cpus,
    nodes,
    tasks,
    max_rss,
    usage,
    allocated_tres,
    total_cpu,
    node_list,
    sluid,
    count
};
std::string_view name_of(Column column);

/// The layout of sacct's text, however it was asked for or saved since: any delimiter or none,
/// quoted or not, the columns in any order.
class SacctTable {
public:
    /// Nothing unless the line is a header with a JobID.
    static std::optional<SacctTable> from_header(std::string_view line);

    enum class Fit { whole, too_short, too_long, not_a_row };
    /// The cells stay valid until the next call, and as long as `line` does.
    Fit split_row(std::string_view line);

    bool has(Column column) const { return position(column) >= 0; }
    /// Empty if the table lacks the column.
    std::string_view cell(Column column) const;
    size_t width() const { return width_; }

private:
    int position(Column column) const { return positions_.at(static_cast<size_t>(column)); }
    void name_columns(const std::vector<std::string_view>& names);
    void split_delimited(std::string_view line);
    Fit split_fixed(std::string_view line);
    void rejoin(size_t first, size_t count);
    void rejoin_tres_lists();

    char delimiter_ = 0; ///< none in the fixed-width table
    size_t width_ = 0;
    std::array<int, static_cast<size_t>(Column::count)> positions_{};
    int free_text_ = -1; ///< the column that may hold the delimiter itself
    std::string header_;
    std::vector<std::pair<size_t, size_t>> spans_;
    std::vector<std::string_view> cells_;
    std::string unquoted_;
};

} // namespace sfit
