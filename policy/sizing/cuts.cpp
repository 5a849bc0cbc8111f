// The guardrails of a cut.
#include "policy/sizing/sizing.hpp"

#include "policy/base/numbers.hpp"
#include "policy/history/trend.hpp"

#include <algorithm>
#include <cmath>

namespace sfit {

std::vector<SimilarJob> telling_of_memory(const History& history, const Job& job,
                                          std::vector<SimilarJob> similar_jobs) {
    const auto is_enough = [](const std::vector<SimilarJob>& jobs) {
        return std::ranges::count_if(jobs, [](const SimilarJob& similar) {
                   return similar.past->observed.memory.need.measured;
               }) >= numbers::runs_before_a_cut;
    };
    if (const auto namesakes = history.namesakes(job); is_enough(namesakes)) {
        std::vector<SimilarJob> alike = namesakes;
        std::erase_if(alike, [&](const SimilarJob& similar) {
            return differences(job.identity, similar.past->job.identity) > 0;
        });
        const bool stand_apart = numbers::least_step * peaks_of(Resource::memory, alike).largest <
                                 peaks_of(Resource::memory, namesakes).largest;
        return is_enough(alike) && stand_apart ? alike : namesakes;
    }
    const auto is_sampled = [](const SimilarJob& similar) { return similar.is_of_family() && similar.past->sampled; };
    if (std::ranges::count_if(similar_jobs, is_sampled) >= numbers::runs_before_a_cut)
        std::erase_if(similar_jobs, [](const SimilarJob& similar) { return !similar.is_of_family(); });
    return similar_jobs;
}

Peaks peaks_of(Resource resource, const std::vector<SimilarJob>& similar_jobs) {
    Peaks peaks;
    int heard = 0;
    for (const SimilarJob& similar : similar_jobs) {
        if (!similar.tells_of(resource)) continue;
        const Evidence need = similar.need(resource);
        const double runs = resource == Resource::memory ? similar.past->observed.memory.runs() : 1;
        peaks.runs += need.measured ? runs : 0;
        peaks.repeats += need.measured && similar.is_repeat ? runs : 0;
        if (++heard <= numbers::runs_heard || (resource == Resource::memory && need.measured))
            peaks.largest = std::max(peaks.largest, need.is_bounded() ? need.upper : numbers::kill_factor * need.lower);
    }
    return peaks;
}

double floor_for(const Job& job, Resource resource, const Peaks& peaks, int other_cuts) {
    const double request = job.request[resource];
    if (peaks.runs < numbers::runs_before_a_cut) return request;
    if (resource == Resource::time)
        return std::lerp(numbers::time_margin * peaks.largest, request, numbers::slack_kept);
    // The more jobs rest on each run, the likelier it is that one of them needs more than any has.
    const double doubt =
        std::min(std::sqrt(std::max(other_cuts + job.array_size, 1) / std::max(peaks.repeats, 1.0)), 0.5);
    const double margin = std::lerp(1.0, numbers::memory_margin, 0.5 + doubt);
    return std::lerp(margin * peaks.largest, request, numbers::slack_kept * doubt);
}

int cuts_allowed(const History& history, const Job& job, Resource resource, double work_at_stake, double kill_budget) {
    const std::uint32_t family = history.family_of(job.identity);
    double completed = 0;
    for (auto past = history.job_keys().rbegin(); past != history.job_keys().rend(); ++past) {
        if (past->family != family) continue;
        if (past->killed_by_cut != 0) break;
        completed += past->completed_runs;
    }
    if (completed < numbers::runs_before_a_cut) return 0;
    // The jobs of a burst die together, before any price can answer.
    const UserStats& record = history.user_stats();
    // Run times differ far more within a family than memory does, and a cut of time gains little.
    const bool is_time = resource == Resource::time;
    const double jobs = is_time ? 1 + kill_budget * record.jobs : record.jobs;
    const double work = is_time ? numbers::first_stake + kill_budget * record.work : record.work;
    return static_cast<int>(std::min({numbers::jobs_per_run * completed, jobs, work / std::max(work_at_stake, 1.0)}));
}

} // namespace sfit
