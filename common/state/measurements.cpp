#include "common/state/measurements.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"

namespace sfit {
namespace {

constexpr std::string_view line_format = "1";

/// Whole numbers: the format, four times in seconds, and then the sizes and the curve in kibibytes.
std::optional<Measurement> parse_measurement(std::string_view line) {
    constexpr size_t times = 4;
    constexpr std::int64_t largest = 99'999'999'999;
    const auto words = split_words(line);
    if (words.size() <= 1 + times + sample_sizes.size() || words[0] != line_format) return std::nullopt;
    std::vector<std::int64_t> numbers(words.size());
    std::ranges::transform(words, numbers.begin(), [](auto word) { return parse_integer(word).value_or(-1); });
    if (std::ranges::min(numbers) < 0 || std::ranges::max(numbers) > largest) return std::nullopt;
    Measurement measurement{.started = Instant(Seconds(numbers[1])),
                            .elapsed = Seconds(numbers[2]),
                            .most = {.cpu_time = Seconds(numbers[3])},
                            .step = Seconds(numbers[4])};
    auto next = numbers.begin() + 1 + times;
    for (const auto size : sample_sizes) measurement.most.*size = {static_cast<double>(*next++) / 1024};
    while (next != numbers.end()) measurement.curve.push_back(static_cast<float>(*next++) / 1024);
    return measurement.curve.size() <= Measurement::most_points ? std::optional(measurement) : std::nullopt;
}

} // namespace

std::string measurement_line(const Measurement& measurement) {
    std::string line(line_format);
    for (const Seconds time :
         {measurement.started.time_since_epoch(), measurement.elapsed, measurement.most.cpu_time, measurement.step})
        line += " " + std::to_string(time.count());
    for (const auto size : sample_sizes)
        line += " " + std::to_string(std::llround((measurement.most.*size).count * 1024));
    for (const float point : measurement.curve) line += " " + std::to_string(std::llround(point * 1024));
    line.resize(measurement_line_size - 1, ' ');
    return line + '\n';
}

std::vector<Measurement> parse_measurements(std::string_view text) {
    std::vector<Measurement> measurements;
    for (; text.size() >= measurement_line_size; text.remove_prefix(measurement_line_size))
        if (auto measurement = parse_measurement(text.substr(0, measurement_line_size)))
            measurements.push_back(std::move(*measurement));
    std::ranges::sort(measurements, {}, &Measurement::started);
    return measurements;
}

std::vector<Measurement> read_measurements(const StatePaths& paths, const std::string& raw_id) {
    try {
        return parse_measurements(
            read_private_file(path_in(paths.measured(), raw_id), measurement_lines * measurement_line_size)
                .value_or(""));
    } catch (const Error&) {
        return {};
    }
}

void add_measurement(JobRecord& attempt, const StatePaths& paths) {
    constexpr Seconds tolerance{2}; // between the node's clock and the controller's
    const auto distance = [&](const Measurement& measurement) {
        return std::chrono::abs(measurement.started - attempt.started);
    };
    for (Measurement& measurement : read_measurements(paths, attempt.raw_id)) {
        const bool overlaps = measurement.started <= attempt.started + attempt.elapsed + tolerance &&
                              measurement.started + measurement.elapsed >= attempt.started - tolerance;
        if (overlaps && (!attempt.measurement || distance(measurement) < distance(*attempt.measurement)))
            attempt.measurement = std::move(measurement);
    }
}

} // namespace sfit
