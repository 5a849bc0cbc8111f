#pragma once

#include "policy/base/text.hpp"
#include "policy/base/units.hpp"

#include <sys/stat.h>

#include <array>
#include <functional>
#include <map>

namespace sfit {

/// Text, a line at a time. Whoever hands it out keeps the characters.
using Lines = std::vector<std::string_view>;

/// Without `.`, `..` or a closing slash, so that two spellings of a path compare equal.
std::string normal_path(const std::string& directory, const std::string& path);

/// A job's files, each looked at once. Paths are normal ones. Any call may hang with its file system.
class InputFiles {
public:
    /// One that may not look finds nothing, and only notes that it was asked.
    explicit InputFiles(bool may_look) : may_look_(may_look) {}

    bool was_asked() const { return was_asked_; }

    /// Notes that some input cannot be known, so that the sum of the others would mislead.
    void give_up() { is_partial_ = true; }
    bool is_partial() const { return is_partial_; }

    /// Notes that a file is not there, or is empty.
    void note_missing() { last_written_ = Instant::max(); }
    /// The latest change to any file that was counted or read. One that is missing is yet to be written.
    Instant last_written() const { return last_written_; }

    /// Of a file of data, or of all in and under a folder. Zero for a program.
    double size_of(const std::string& path, const std::function<bool(const std::string&)>& is_left_out);

    /// Written as the pattern is: relative to `directory` unless it is absolute. They are sorted as in that locale.
    const Words& matches(const std::string& directory, const std::string& pattern, const std::string& locale = "C");
    /// The files PREFIX.*, unless there is one by the name itself.
    Words with_prefix(const std::string& prefix);

    /// None of a file that is too large for a sample sheet.
    const Lines& lines_of(const std::string& path);
    /// The assignments of a file that a script sources.
    const Words& settings_in(const std::string& path);
    /// Whether lines_of() has read it.
    bool is_sheet(const std::string& path) const;

private:
    bool look() {
        was_asked_ = true;
        return may_look_;
    }

    void note_written(const struct stat& status);
    /// In the order of their bytes, without hidden ones.
    const Words& entries_of(const std::string& folder);

    bool may_look_;
    bool was_asked_ = false;
    bool is_partial_ = false;
    Instant last_written_;
    std::map<std::string, Words> entries_;
    std::map<std::string, Words> settings_;
    std::map<std::string, double> sizes_;
    std::map<std::array<std::string, 3>, Words> matches_;
    std::map<std::string, std::pair<std::string, Lines>> texts_;
};

/// What a command such as `sed -n 3p`, `cut -f2` or `awk 'NR==3 {print $2}'` would print of its input: the usual ways
/// to pick a row and a column of a sample sheet. Nothing for any other command. `read` gives the lines of a file that
/// the command names. The result points into the input.
std::optional<Lines> filtered(const Words& command, Lines input, const std::function<Lines(const std::string&)>& read);

/// The value of a sum such as `ID+1` or `(3-1)*2`. `value_of` gives a variable's text.
std::optional<std::int64_t> evaluated(std::string_view sum,
                                      const std::function<std::string(std::string_view)>& value_of);

} // namespace sfit
