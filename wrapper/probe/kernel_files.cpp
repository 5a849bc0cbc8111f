#include "wrapper/probe/kernel_files.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"

#include <fcntl.h>

namespace sfit {

std::string kernel_text(const std::string& path) {
    constexpr size_t most_read = 256 << 10;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    try {
        return file ? read_up_to(file.get(), most_read) : "";
    } catch (const Error&) {
        return {};
    }
}

double kernel_number(std::string_view text, std::string_view key) {
    while (!text.empty()) {
        std::string_view line = take_until(text, '\n');
        if (!take_prefix(line, key) || (!key.empty() && (line.empty() || !is_space(line[0])))) continue;
        line = trim(line);
        return static_cast<double>(parse_integer(take_until(line, ' ')).value_or(0));
    }
    return 0;
}

} // namespace sfit
