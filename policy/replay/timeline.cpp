#include "policy/replay/timeline.hpp"

#include "policy/sizing/sizing.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace sfit {

std::vector<Run> whole_jobs(const std::vector<Run>& by_end) {
    std::vector<Run> jobs;
    for (const Attempts& attempts : attempts_by_job(by_end)) {
        Run& run = jobs.emplace_back(*attempts.back());
        run.job = attempts[0]->job;
        run.started = attempts[0]->started;
        run.attempt = 1;
        run.place = attempts[0]->place;
    }
    return jobs;
}

History scored_history(const Model& model, const std::vector<Run>& by_end, double kill_budget) {
    constexpr size_t jobs_scored = 1500;
    std::multimap<Instant, const Run*> to_submit;
    for (auto run = by_end.rbegin(); run != by_end.rend() && to_submit.size() < jobs_scored; ++run)
        if (run->attempt == 1) to_submit.emplace(run->job.submitted, &*run);
    History history;
    std::unordered_map<const Run*, OutcomeForecast> unscored;
    for (const Run& run : by_end) {
        while (!to_submit.empty() && to_submit.begin()->first <= run.ended) {
            const Run* submitted = to_submit.extract(to_submit.begin()).mapped();
            unscored[submitted] = size_job(model, history, submitted->job, {.kill_budget = kill_budget}).outcome;
        }
        history.add(run);
        if (const auto forecast = unscored.extract(&run)) score_outcome(history, forecast.mapped(), run);
    }
    return history;
}

std::vector<Run> usable_runs(std::vector<Run> runs, bool soft_limits) {
    std::erase_if(runs, [](const Run& run) {
        return run.elapsed <= Seconds(0) || run.job.cpus <= 0 || run.job.request.time <= Seconds(0);
    });
    for (Run& run : runs) {
        if (soft_limits || run.ending != Ending::completed) continue;
        if (run.granted.time > Seconds(0)) run.elapsed = std::min(run.elapsed, run.granted.time);
        run.peak.total = {recorded_use(run, Resource::memory)};
    }
    const auto is_earlier = [](const Run& a, const Run& b) { return a.job.submitted < b.job.submitted; };
    if (!std::ranges::is_sorted(runs, is_earlier)) std::ranges::stable_sort(runs, is_earlier);
    return runs;
}

void walk_timeline(const std::vector<Run>& by_submission, const std::function<void(const Run&, const History&)>& visit,
                   Run (*shown)(const Run&)) {
    std::unordered_map<std::string, History> histories;
    std::multimap<Instant, const Run*> running;
    for (const Run& run : by_submission) {
        while (!running.empty() && running.begin()->first < run.job.submitted) {
            const Run& ended = *running.extract(running.begin()).mapped();
            histories[ended.user].add(shown != nullptr ? shown(ended) : ended);
        }
        visit(run, histories[run.user]);
        running.emplace(run.ended, &run);
    }
}

} // namespace sfit
