#include "common/os/system.hpp"

#include "policy/base/text.hpp"

#include <ctime>

namespace sfit {
namespace {

std::optional<Seconds> parse_span(std::string_view text) {
    constexpr auto units = std::to_array<std::pair<std::string_view, int>>(
        {{"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}, {"weeks", 604800}});
    const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto count = parse_number(text.substr(0, digits));
    for (const auto& [name, seconds] : units)
        if (count && *count < 1e9 && digits < text.size() && name.starts_with(text.substr(digits)))
            return Seconds(static_cast<std::int64_t>(*count * seconds));
    return std::nullopt;
}

} // namespace

std::optional<Instant> parse_moment(std::string_view text, Instant from, Toward toward) {
    const bool ahead = toward == Toward::future;
    const std::string lowered = lower_case(text);
    std::string_view span = lowered;
    if (!take_prefix(span, ahead ? "now+" : "now-") && ahead) take_prefix(span, "+");
    if (const auto length = parse_span(span)) return ahead ? from + *length : from - *length;

    const std::time_t start = from.time_since_epoch().count();
    for (const char* format :
         {"%Y-%m-%dt%H:%M:%S", "%Y-%m-%dt%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d", "%H:%M"}) {
        std::tm parts{};
        localtime_r(&start, &parts);
        parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
        const char* rest = strptime(lowered.c_str(), format, &parts);
        if (rest == nullptr || *rest != '\0') continue;
        const auto local = [](std::tm copy) {
            copy.tm_isdst = -1;
            return Instant(Seconds(std::mktime(&copy)));
        };
        if (format[1] == 'H' && (local(parts) <= from) == ahead) parts.tm_mday += ahead ? 1 : -1;
        return local(parts);
    }
    return std::nullopt;
}

} // namespace sfit
