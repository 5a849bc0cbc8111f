// sacct does not quote, so a job's name or command line may hold the delimiter. The other cells' shapes tell where.
#pragma once

#include "policy/base/text.hpp"

namespace sfit {

/// What a column's cells look like. Those from `text` on may hold anything, the delimiter too.
enum class CellShape { any, word, state, figure, text, hosts, path, command };

inline bool is_free(CellShape shape) { return shape >= CellShape::text; }

/// By the column's name in lower case.
CellShape shape_of_column(std::string_view name);

/// For each column, how many of the cells are its own. There is one reading, none, or two of those that are possible.
std::vector<std::vector<size_t>> readings_of(const std::vector<std::string_view>& cells,
                                             const std::vector<CellShape>& shapes);

} // namespace sfit
