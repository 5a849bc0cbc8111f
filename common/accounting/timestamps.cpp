#include "common/accounting/timestamps.hpp"

#include "policy/base/text.hpp"

#include <ctime>

namespace sfit {
namespace {

/// -1 unless `length` digits stand at `start`.
int number_at(std::string_view text, size_t start, size_t length) {
    const std::string_view digits = text.substr(std::min(start, text.size()), length);
    return digits.size() == length && all_digits(digits) ? static_cast<int>(*parse_integer(digits)) : -1;
}

std::optional<Seconds> written_offset(std::string_view text) {
    if (text == "Z" || text == "UTC") return Seconds(0);
    const int hours = number_at(text, 1, 2);
    const int minutes = text.size() == 3 ? 0 : number_at(text, text.size() - 2, 2);
    if ((text[0] != '+' && text[0] != '-') || text.size() > 6 || hours < 0 || minutes < 0) return std::nullopt;
    return Minutes(hours * 60 + minutes) * (text[0] == '-' ? -1 : 1);
}

} // namespace

Seconds TimestampReader::local_offset(Instant as_if_utc) {
    const Instant hour = std::chrono::floor<std::chrono::hours>(as_if_utc);
    const auto [entry, is_new] = offsets_.try_emplace(hour);
    if (is_new) {
        const std::time_t seconds = hour.time_since_epoch().count();
        std::tm parts{};
        gmtime_r(&seconds, &parts);
        parts.tm_isdst = -1;
        entry->second = Seconds(seconds - std::mktime(&parts));
    }
    return entry->second;
}

std::optional<Instant> TimestampReader::read(std::string_view text) {
    using namespace std::chrono;
    if (text.ends_with(".0") && all_digits(text.substr(0, text.size() - 2))) text.remove_suffix(2);
    if (all_digits(text)) {
        // Seconds since 1970 have nine or ten digits; fewer are a spreadsheet's days, or a date without its dashes.
        const bool plausible = text == "0" || text.size() == 9 || text.size() == 10;
        return plausible ? std::optional(Instant(Seconds(*parse_integer(text)))) : std::nullopt;
    }
    if (text.empty() || !is_digit(text[0])) {
        const std::string word = lower_case(text);
        return word.empty() || word == "unknown" || word == "none" || word == "n/a" ? std::optional(Instant{})
                                                                                    : std::nullopt;
    }
    if (text.size() < 16 || (text[4] != '-' && text[4] != '/') || text[7] != text[4] ||
        (text[10] != 'T' && text[10] != ' ') || text[13] != ':')
        return std::nullopt;
    const bool has_seconds = text.size() > 16 && text[16] == ':';
    const year_month_day date{year(number_at(text, 0, 4)), month(static_cast<unsigned>(number_at(text, 5, 2))),
                              day(static_cast<unsigned>(number_at(text, 8, 2)))};
    const int hour = number_at(text, 11, 2);
    const int minute = number_at(text, 14, 2);
    const int second = has_seconds ? number_at(text, 17, 2) : 0;
    if (!date.ok() || date.year() < year(1970) || hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 ||
        second > 60)
        return std::nullopt;
    const Instant as_if_utc = sys_days(date) + hours(hour) + minutes(minute) + seconds(second);

    text.remove_prefix(has_seconds ? 19 : 16);
    if (take_prefix(text, ".")) text.remove_prefix(std::min(text.find_first_not_of("0123456789"), text.size()));
    const auto offset = trim(text).empty() ? local_offset(as_if_utc) : written_offset(trim(text));
    return offset ? std::optional(as_if_utc - *offset) : std::nullopt;
}

} // namespace sfit
