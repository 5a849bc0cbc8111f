#include "agent/accounting/line_reader.hpp"

#include "common/os/error.hpp"
#include "common/os/system.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

namespace sfit {

LineReader::LineReader(std::string path) : path_(std::move(path)) {
    const int descriptor = path_ == "-" ? dup(STDIN_FILENO) : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) throw Error("cannot read {}: {}", path_, last_error());
    struct stat status {};
    if (fstat(descriptor, &status) == 0) size_ = static_cast<double>(status.st_size);
    file_ = gzdopen(descriptor, "rb");
}

LineReader::~LineReader() { gzclose(file_); }

bool LineReader::fill() {
    constexpr unsigned block = 1 << 16;
    buffer_.erase(0, std::exchange(position_, 0));
    const size_t kept = buffer_.size();
    if (kept > longest_line)
        throw Error("{}:{}: the line is longer than {} bytes; is this a job log?", path_, lines_ + 1, longest_line);
    buffer_.resize(kept + block);
    const int count = gzread(file_, buffer_.data() + kept, block);
    int code = Z_OK;
    gzerror(file_, &code);
    if (code == Z_ERRNO) throw Error("cannot read {}: {}", path_, last_error());
    if (code != Z_OK) throw Error("{}: the gzip data is damaged or cut short", path_);
    buffer_.resize(kept + static_cast<size_t>(count));
    if (lines_ == 0 && (buffer_.starts_with("\xff\xfe") || buffer_.starts_with("\xfe\xff")))
        throw Error("{} is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8", path_);
    return count > 0;
}

std::optional<std::string_view> LineReader::next() {
    const auto line_end = [&] {
        const auto end = std::find_if(buffer_.begin() + static_cast<std::ptrdiff_t>(position_), buffer_.end(),
                                      [](char c) { return c == '\n' || c == '\r'; });
        return static_cast<size_t>(end - buffer_.begin());
    };
    // One byte past the break is needed to see both halves of a CRLF.
    size_t end = line_end();
    for (bool more = true; more && end + 1 >= buffer_.size(); end = line_end()) more = fill();
    if (position_ >= buffer_.size()) return std::nullopt;
    std::string_view line = std::string_view(buffer_).substr(position_, end - position_);
    position_ = std::min(buffer_.size(), end + (buffer_.compare(end, 2, "\r\n") == 0 ? 2 : 1));
    ++lines_;
    take_prefix(line, byte_order_mark);
    return line;
}

double LineReader::progress() const { return size_ > 0 ? static_cast<double>(gzoffset(file_)) / size_ : 0; }

} // namespace sfit
