#include "policy/history/trend.hpp"

#include "policy/base/numbers.hpp"
#include "policy/base/text.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace sfit {
namespace {

/// A file of a few pages is settings, whatever its size.
double input_size(const Identity& identity) { return std::max(identity.input_bytes, 8192.0); }

/// A measured run's input or parameter, and its need.
struct Point {
    double value;
    double need;
};

double median_of(std::vector<double> values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    return *middle;
}

/// A need as a fixed part, and a part in proportion to a power of some value.
struct Trend {
    double power = 1;
    double slope = 0;
    double fixed = 0;

    double at(double value) const { return fixed + slope * std::pow(value, power); }
};

/// By the median slope between the points that lie apart, so that one odd run does not bend it. Neither part is
/// negative. Nothing if no two lie apart.
std::optional<Trend> fitted(std::vector<Point> points, double power) {
    for (Point& point : points) point.value = std::pow(point.value, power);
    std::vector<double> slopes;
    for (const Point& small : points)
        for (const Point& large : points)
            if (large.value >= numbers::least_step * small.value)
                slopes.push_back((large.need - small.need) / (large.value - small.value));
    if (slopes.empty()) return std::nullopt;
    const double slope = std::max(median_of(slopes), 0.0);
    std::vector<double> rests;
    rests.reserve(points.size());
    for (const Point& point : points) rests.push_back(point.need - slope * point.value);
    return Trend{power, slope, std::max(median_of(rests), 0.0)};
}

/// Whether the need has taken two steps, at values that do not merely count on as ids do.
bool has_moved_twice(std::vector<Point> points) {
    std::ranges::sort(points, {}, &Point::need);
    Point last = points[0];
    int steps = 0;
    for (const Point& point : points) {
        if (point.need < numbers::least_step * last.need || std::abs(point.value - last.value) == 1) continue;
        last = point;
        ++steps;
    }
    return steps >= 2;
}

/// About the chance that the trend would fit as well if the value had no effect: the share of the variance that it
/// leaves, to the power of half its degrees of freedom. Runs with one value count once.
double chance_of_fit(const Trend& trend, const std::vector<Point>& points, bool is_named) {
    double mean = 0;
    for (const Point& point : points) mean += point.need / static_cast<double>(points.size());
    double variance = 0;
    double left = 0;
    std::set<double> values;
    for (const Point& point : points) {
        variance += std::pow(point.need - mean, 2);
        left += std::pow(point.need - trend.at(point.value), 2);
        values.insert(point.value);
    }
    // A number without a name may be a seed, so it takes one run more.
    const double freedom = static_cast<double>(values.size()) - (is_named ? 2 : 3);
    return left > (1 - numbers::least_explained) * variance ? 1 : std::pow(left / variance, freedom / 2);
}

/// A run of the family, and its value of what a trend may follow.
struct Valued {
    SimilarJob* similar;
    double value;
};

std::vector<Point> points_of(const std::vector<Valued>& runs, Resource resource) {
    constexpr size_t most_points = 40;
    std::vector<Point> points;
    for (const auto& [similar, value] : runs) {
        const ObservedNeed& observed = similar->past->observed[resource];
        // A peak that may be page cache still shows a trend, unless the limit cut it off.
        const bool is_cut_off =
            observed.need.is_wide() && observed.need.upper >= numbers::filled_limit * observed.sufficed;
        if (observed.need.measured && !is_cut_off && points.size() < most_points)
            points.push_back({value, similar->need(resource).upper});
    }
    return points;
}

/// Without runs on inputs of different sizes, the need may be all fixed or all in proportion. A smaller input then
/// lowers only the lower bound, and a larger one raises both, unless it is so small that it may be settings.
void scale_by_input(const Job& job, Resource resource, std::vector<SimilarJob>& similar_jobs) {
    constexpr double surely_data = 1 << 20;
    std::vector<Valued> runs;
    for (SimilarJob& similar : similar_jobs)
        if (const Identity& past = similar.past->job.identity; similar.is_of_family() && past.input_bytes > 0)
            runs.push_back({&similar, input_size(past)});
    const auto trend = fitted(points_of(runs, resource), 1);
    const double own = input_size(job.identity);
    for (const auto& [similar, before] : runs) {
        const double factor = trend          ? trend->at(own) / trend->at(before)
                              : own < before ? own / before
                                             : std::max(own / std::max(before, surely_data), 1.0);
        similar->scale[resource] = {factor, trend ? factor : std::max(factor, 1.0)};
    }
}

/// By the one parameter that best explains what the inputs do not, if that is beyond chance.
void scale_by_parameter(const Job& job, Resource resource, std::vector<SimilarJob>& similar_jobs) {
    std::map<std::string, std::vector<Valued>> by_name;
    for (SimilarJob& similar : similar_jobs)
        if (similar.is_of_family())
            for (const auto& [name, value] : parse_parameters(similar.past->job.identity.parameters))
                by_name[name].push_back({&similar, value});
    double least_chance = numbers::trend_chance;
    std::optional<std::tuple<Trend, std::string, double>> best;
    for (const auto& [name, own] : parse_parameters(job.identity.parameters)) {
        const std::vector<Point> points = points_of(by_name[name], resource);
        if (points.empty() || !has_moved_twice(points)) continue;
        for (const double power : {1, 2, 3, -1, -2, -3}) {
            const auto trend = fitted(points, power);
            const double chance = trend ? chance_of_fit(*trend, points, !contains(name, "$")) : 1;
            // Of the names for one number, an option's tells most, and it sorts before a variable's.
            if (chance > least_chance || (chance == least_chance && !name.starts_with('-'))) continue;
            least_chance = chance;
            best = {*trend, name, own};
        }
    }
    if (!best) return;
    const auto& [trend, name, own] = *best;
    for (const auto& [similar, before] : by_name[name]) {
        SimilarJob::Scale& scale = similar->scale[resource];
        const double factor = trend.at(own) / trend.at(before);
        scale = {scale.lower * factor, scale.upper * factor, name};
    }
}

/// Whether the values are whole numbers in a row, as those are that number an array's tasks or their shares of the
/// work.
bool counts_on(const std::set<double>& values) {
    return values.size() > 1 &&
           std::ranges::adjacent_find(values, [](double a, double b) { return b - a != 1; }) == values.end();
}

} // namespace

int differences(const Identity& a, const Identity& b) {
    const auto [smaller, larger] = std::minmax({input_size(a), input_size(b)});
    const bool by_input = a.input_bytes > 0 && b.input_bytes > 0 && larger > numbers::like_input * smaller;
    if (a.arguments == 0 || b.arguments == 0) return by_input ? 1 : 0;
    return (by_input ? 1 : 0) + (a.parameters != b.parameters ? 1 : 0) + (a.arguments != b.arguments ? 1 : 0);
}

void scale_by_trends(const Job& job, Resource resource, std::vector<SimilarJob>& similar_jobs) {
    if (job.identity.input_bytes > 0) scale_by_input(job, resource, similar_jobs);
    if (!job.identity.parameters.empty()) scale_by_parameter(job, resource, similar_jobs);
}

std::vector<LikeTasks> grouped(const std::vector<LikeTasks>& tasks) {
    constexpr double most_bands = 16; // so that a forecast sees all of an array's
    constexpr size_t most_groups = 64;
    std::vector<Parameters> parameters;
    std::map<std::string, std::set<double>> values;
    double largest = 1;
    double smallest = std::numeric_limits<double>::max();
    for (const LikeTasks& task : tasks) {
        for (const auto& [name, value] : parameters.emplace_back(parse_parameters(task.parameters)))
            values[name].insert(value);
        largest = std::max(largest, task.input_bytes);
        if (task.input_bytes > 0) smallest = std::min(smallest, task.input_bytes);
    }
    std::erase_if(values, [](const auto& named) { return counts_on(named.second); });
    const double band =
        std::max(std::log(numbers::least_change), (std::log(largest) - std::log(smallest)) / (most_bands - 1));
    while (true) {
        std::map<std::pair<int, std::string>, LikeTasks> groups;
        for (size_t i = 0; i < tasks.size(); ++i) {
            std::erase_if(parameters[i], [&](const auto& named) { return !values.contains(named.first); });
            const double bytes = tasks[i].input_bytes;
            const std::string text = format_parameters(parameters[i]);
            LikeTasks& group = groups[{bytes > 0 ? static_cast<int>(std::log(largest / bytes) / band) : -1, text}];
            group.tasks.push_back(tasks[i].tasks.at(0));
            group.input_bytes = std::max(group.input_bytes, bytes);
            group.parameters = text;
        }
        if (groups.size() <= most_groups) {
            std::vector<LikeTasks> result;
            result.reserve(groups.size());
            for (auto& [key, group] : groups) result.push_back(std::move(group));
            return result;
        }
        values.erase(std::ranges::max_element(values, {}, [](const auto& named) { return named.second.size(); }));
    }
}

} // namespace sfit
