#include "policy/history/input_scaling.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// Below a mebibyte, a file is more likely settings than data.
double input_size(const Job& job) { return std::max(job.identity.input_bytes, 1.0 * (1 << 20)); }

bool has_input(const SimilarJob& similar) {
    return similar.is_of_family() && similar.past->job.identity.input_bytes > 0;
}

/// The need for each further byte: the median slope between measured runs whose inputs differ by a fifth or more.
std::optional<double> need_per_byte(const std::vector<SimilarJob>& similar_jobs, Resource resource) {
    std::vector<std::pair<double, double>> points;
    for (const SimilarJob& similar : similar_jobs)
        if (const Evidence& need = similar.past->observed[resource].need;
            has_input(similar) && need.measured && !need.is_wide())
            points.emplace_back(input_size(similar.past->job), need.upper);
    std::vector<double> slopes;
    for (const auto& small : points)
        for (const auto& large : points)
            if (large.first >= 1.2 * small.first)
                slopes.push_back((large.second - small.second) / (large.first - small.first));
    if (slopes.empty()) return std::nullopt;
    const auto median = slopes.begin() + std::ssize(slopes) / 2;
    std::ranges::nth_element(slopes, median);
    return std::max(*median, 0.0);
}

} // namespace

void scale_by_inputs(const Job& job, std::vector<SimilarJob>& similar_jobs) {
    if (job.identity.input_bytes <= 0) return;
    for (const Resource resource : all_resources) {
        const auto slope = need_per_byte(similar_jobs, resource);
        for (SimilarJob& similar : similar_jobs) {
            const double amount = similar.past->observed[resource].need.amount();
            if (!has_input(similar) || amount <= 0) continue;
            const double before = input_size(similar.past->job);
            const double ratio = input_size(job) / before;
            if (!slope) {
                similar.scale[resource] = {ratio, std::max(ratio, 1.0)};
                continue;
            }
            const double factor = std::clamp(1 + *slope * (input_size(job) - before) / amount, std::min(ratio, 1.0),
                                             std::max(ratio, 1.0));
            similar.scale[resource] = {factor, factor};
        }
    }
}

} // namespace sfit
