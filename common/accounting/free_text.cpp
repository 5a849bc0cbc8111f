#include "common/accounting/free_text.hpp"

#include "policy/slurm/job_state.hpp"

namespace sfit {
namespace {

/// Of a free text, this is the part before its first delimiter.
bool has_shape(std::string_view cell, CellShape shape) {
    cell = trim(cell);
    if (cell.empty()) return shape != CellShape::state;
    const std::string_view first = cell.substr(0, cell.find(' '));
    const auto is_one_of = [](std::string_view text, std::initializer_list<std::string_view> words) {
        return holds(words, text);
    };
    switch (shape) {
    case CellShape::word: return first == cell;
    case CellShape::state:
        return job_state_named(first) != JobState::other || first.ends_with('+') || first == "SUSPENDED";
    case CellShape::figure:
        return is_digit(cell[0]) || is_one_of(cell, {"Unknown", "None", "UNLIMITED", "INVALID", "Partition_Limit"});
    case CellShape::hosts: return first == cell || cell == "None assigned";
    case CellShape::path: return cell[0] == '/';
    case CellShape::command:
        return is_one_of(first.substr(first.rfind('/') + 1), {"sbatch", "srun", "salloc", "scrun", "scrontab"});
    default: return true;
    }
}

class ReadingSearch {
public:
    ReadingSearch(const std::vector<std::string_view>& cells, const std::vector<CellShape>& shapes)
        : cells_(cells), shapes_(shapes) {}

    std::vector<std::vector<size_t>> run() {
        search(0);
        if (steps_left_ <= 0) found_.resize(2); // So many ways are as good as two.
        return std::move(found_);
    }

private:
    void search(size_t cell) {
        const size_t column = counts_.size();
        if (column == shapes_.size() && cell == cells_.size()) found_.push_back(counts_);
        if (column == shapes_.size() || !has_shape(cells_[cell], shapes_[column])) return;
        const size_t spare = cells_.size() - cell - (shapes_.size() - column);
        // An empty path, command or list of hosts has no second part.
        const bool may_go_on =
            shapes_[column] == CellShape::text || (is_free(shapes_[column]) && !cells_[cell].empty());
        for (size_t count = 1; count <= (may_go_on ? 1 + spare : 1) && found_.size() < 2 && --steps_left_ > 0;
             ++count) {
            counts_.push_back(count);
            search(cell + count);
            counts_.pop_back();
        }
    }

    const std::vector<std::string_view>& cells_;
    const std::vector<CellShape>& shapes_;
    std::vector<size_t> counts_;
    std::vector<std::vector<size_t>> found_;
    int steps_left_ = 100'000;
};

} // namespace

CellShape shape_of_column(std::string_view name) {
    const auto among = [&](std::initializer_list<std::string_view> names) { return holds(names, name); };
    if (among({"jobname", "comment", "admincomment", "systemcomment", "constraints", "extra", "stdout", "stderr",
               "stdin"}))
        return CellShape::text;
    if (among({"submit",       "start",  "end",      "eligible", "elapsed", "elapsedraw", "timelimit",
               "timelimitraw", "reqmem", "reqcpus",  "reqnodes", "ncpus",   "alloccpus",  "nnodes",
               "ntasks",       "maxrss", "totalcpu", "exitcode", "jobid",   "jobidraw"}))
        return CellShape::figure;
    if (among({"user", "account", "partition", "qos", "group", "cluster"})) return CellShape::word;
    return name == "state"        ? CellShape::state
           : name == "nodelist"   ? CellShape::hosts
           : name == "workdir"    ? CellShape::path
           : name == "submitline" ? CellShape::command
                                  : CellShape::any;
}

std::vector<std::vector<size_t>> readings_of(const std::vector<std::string_view>& cells,
                                             const std::vector<CellShape>& shapes) {
    constexpr size_t most_columns = 500; // far more than sacct has; it bounds the search's depth
    return shapes.size() <= most_columns ? ReadingSearch(cells, shapes).run() : std::vector<std::vector<size_t>>{};
}

} // namespace sfit
