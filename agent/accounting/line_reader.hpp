#pragma once

#include <cstdint>
#include <optional>
#include <streambuf>
#include <string>
#include <string_view>

struct gzFile_s;

namespace sfit {

/// Reads a text file, plain or gzip, line by line or as a stream. "-" is standard input. A pipe is first copied to a
/// temporary file, so that it can be read again.
class LineReader : public std::streambuf {
public:
    static constexpr size_t longest_line = 1 << 20;

    explicit LineReader(std::string path);
    LineReader(const LineReader&) = delete;
    LineReader& operator=(const LineReader&) = delete;
    ~LineReader() override;

    /// Without its line break or a byte-order mark; valid until the next call.
    std::optional<std::string_view> next();

    /// The first character that is no space or byte-order mark; zero if none comes soon. Call it before any other.
    char first_character();

    void rewind();

    /// The share of the file read so far; zero if its size is not known.
    double progress() const;

private:
    int_type underflow() override;
    bool fill();

    std::string path_;
    gzFile_s* file_ = nullptr;
    double size_ = 0;
    std::string buffer_;
    size_t position_ = 0;
    std::int64_t lines_ = 0;
};

} // namespace sfit
