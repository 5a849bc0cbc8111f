#include "policy/slurm/change_mark.hpp"

#include "policy/base/text.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

constexpr std::string_view start_of_mark = "[sfit-was";

} // namespace

std::string with_change_mark(std::string_view comment, const ChangeMark& mark) {
    std::string text(comment);
    if (const size_t start = text.rfind(start_of_mark), end = text.find(']', start); end != std::string::npos)
        text = trim(text.erase(start, end + 1 - start));
    (text += text.empty() ? "" : " ") += start_of_mark;
    if (mark.request.memory) text += " mem=" + format_memory_option(mark.request.memory);
    if (mark.request.time > Seconds(0))
        text += fmt::format(" time={}", std::chrono::ceil<Minutes>(mark.request.time).count());
    if (!mark.retry_of.empty()) text += " job=" + mark.retry_of;
    return text + "]";
}

ChangeMark change_mark_in(std::string_view text) {
    ChangeMark mark;
    text.remove_prefix(std::min(text.rfind(start_of_mark), text.size()));
    if (!contains(text, "]")) return mark;
    for (std::string_view word : split_words(take_until(text, ']'))) {
        if (take_prefix(word, "mem=")) mark.request.memory = parse_memory_option(word).value_or(Mebibytes{});
        if (take_prefix(word, "time=")) mark.request.time = parse_duration(word).value_or(Seconds(0));
        if (take_prefix(word, "job=") && all_digits(word)) mark.retry_of = word;
    }
    return mark;
}

} // namespace sfit
