#include "policy/forecast/cpu_use.hpp"

#include "policy/history/similarity.hpp"

#include <algorithm>
#include <cmath>

namespace sfit {

std::optional<CpuForecast> forecast_cpu_use(const Job& job, const std::vector<SimilarJob>& similar_jobs) {
    constexpr size_t fewest_runs = 3;
    constexpr size_t most_runs = 10;
    std::vector<double> busy;
    for (const SimilarJob& similar : similar_jobs) {
        const PastJob& past = *similar.past;
        if (similar.similarity < family_similarity || past.busy_cores <= 0 || busy.size() == most_runs) continue;
        // A job that filled fewer cores than this one asks for may well fill these too.
        const bool was_full = past.job.cpus < job.cpus && past.busy_cores > 0.8 * past.job.cpus;
        busy.push_back(was_full ? past.busy_cores * job.cpus / past.job.cpus : past.busy_cores);
    }
    if (busy.size() < fewest_runs) return std::nullopt;
    std::ranges::sort(busy);
    CpuForecast forecast{.busy_cores = busy[busy.size() / 2]};
    if (const int enough = static_cast<int>(std::min(std::ceil(busy.back() * 1.1 - 0.15), 1e9));
        std::max(enough, 1) * 2 <= job.cpus) {
        forecast.advice = CpuForecast::Advice::idle_cores;
        forecast.suggested_cpus = std::max(enough, 1);
    } else if (forecast.busy_cores > 1.3 * job.cpus) {
        forecast.advice = CpuForecast::Advice::too_few_cores;
        forecast.suggested_cpus = static_cast<int>(std::min(std::ceil(forecast.busy_cores), 1e6));
    }
    return forecast;
}

} // namespace sfit
