#pragma once

#include "policy/history/history.hpp"

namespace sfit {

/// How many of its cores a job will keep busy, from its family's completed runs.
struct CpuForecast {
    enum class Advice { none, idle_cores, too_few_cores };

    double busy_cores = 0;
    Advice advice = Advice::none;
    int suggested_cpus = 0;
};

std::optional<CpuForecast> forecast_cpu_use(const Job& job, const std::vector<SimilarJob>& similar_jobs);

} // namespace sfit
