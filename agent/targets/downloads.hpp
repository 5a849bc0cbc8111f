#pragma once

#include "policy/base/text.hpp"

namespace sfit {

/// A hidden folder in the job's directory, in which a trip's files gather until all have come.
class DownloadFolder {
public:
    DownloadFolder(std::string directory, const std::string& token);

    std::string files() const { return root_ + "/files"; }
    std::string scratch() const { return root_ + "/partial"; }
    void prepare() const;
    void clear() const;

    /// The first line of a control file; nothing if it has not come.
    std::optional<std::string> control_line(const char* name) const;
    /// The job's output and, if it has its own file, its errors.
    Words logs() const;

    /// Puts the logs where Slurm would have written them at home.
    void deliver_logs(const Words& destinations, bool append) const;

    struct Delivery {
        std::int64_t files = 0;
        Words unmatched; ///< patterns that brought nothing
    };
    /// Moves each plain file that a pattern names into place. Throws Rejected, having moved none, if one
    /// would leave the job's directory.
    Delivery deliver_outputs(const Words& patterns) const;

private:
    void require_way_to(const std::string& path) const;

    std::string directory_;
    std::string root_;
};

} // namespace sfit
