#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;

namespace sfit {

/// Reads a text file, plain or gzip, line by line. "-" is standard input.
class LineReader {
public:
    static constexpr size_t longest_line = 1 << 20;

    explicit LineReader(std::string path);
    LineReader(const LineReader&) = delete;
    LineReader& operator=(const LineReader&) = delete;
    ~LineReader();

    /// Without its line break or a byte-order mark; valid until the next call.
    std::optional<std::string_view> next();

    /// The share of the file read so far; zero if its size is not known.
    double progress() const;

private:
    bool fill();

    std::string path_;
    gzFile_s* file_ = nullptr;
    double size_ = 0;
    std::string buffer_;
    size_t position_ = 0;
    std::int64_t lines_ = 0;
};

} // namespace sfit
