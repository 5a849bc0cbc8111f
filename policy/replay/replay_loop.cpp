#include "policy/replay/replay.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace sfit {
namespace {

/// The attempt as accounting would record it. It waits as long as the logged job did.
Run attempt_at(const Run& logged, const Resources& limits, int number, Instant submitted) {
    Run run = logged;
    run.attempt = number;
    run.granted = limits;
    run.job.submitted = submitted;
    run.started = submitted + std::max(Seconds(0), logged.started - logged.job.submitted);
    if (logged.ending != Ending::completed) {
        // Its need is not known, so it ends as logged, and no cut is to blame.
        run.granted = {std::max(limits.time, logged.granted.time), std::max(limits.memory, logged.granted.memory)};
    } else if (const Trial trial = try_limits(logged, limits); trial.ran_out) {
        kill_attempt(run, logged, trial);
    }
    run.ended = run.started + run.elapsed;
    return run;
}

} // namespace

Trial try_limits(const Run& logged, const Resources& limits) {
    const double need = logged.elapsed_seconds();
    const double limit = limits[Resource::time];
    if (logged.job.request.memory && recorded_use(logged, Resource::memory) > limits.memory.count + 1e-3)
        return {Resource::memory, std::min(need, limit) / 2};
    return need > limit ? Trial{Resource::time, limit} : Trial{std::nullopt, need};
}

void kill_attempt(Run& attempt, const Run& logged, const Trial& trial) {
    const bool of_memory = trial.ran_out == Resource::memory;
    attempt.ending = of_memory ? Ending::out_of_memory : Ending::timeout;
    attempt.elapsed = Seconds(std::llround(std::ceil(trial.seconds)));
    attempt.peak = {of_memory ? attempt.granted.memory : Mebibytes{}};
    attempt.cpu_time = logged.cpu_time * attempt.elapsed.count() / logged.elapsed.count();
}

std::vector<Decisions> run_replay(Decider& decider, const std::vector<Run>& runs,
                                  const std::function<void(double)>& progress) {
    std::vector<Decisions> decisions(runs.size());
    std::multimap<Instant, std::pair<size_t, Run>> in_flight;
    std::multimap<Instant, size_t> waiting; // first attempts, by when they start
    const auto start = [&](size_t index, Instant submitted) {
        const auto& attempts = decisions[index].attempts;
        Run attempt = attempt_at(runs[index], attempts.back(), static_cast<int>(attempts.size()), submitted);
        const Instant ended = attempt.ended;
        in_flight.emplace(ended, std::pair(index, std::move(attempt)));
    };
    const auto next_in = [](const auto& events) { return events.empty() ? Instant::max() : events.begin()->first; };
    const auto finish_before = [&](Instant moment) {
        while (std::min(next_in(waiting), next_in(in_flight)) < moment) {
            if (next_in(waiting) <= next_in(in_flight)) {
                const size_t index = waiting.extract(waiting.begin()).mapped();
                Resources& limits = decisions[index].attempts[0];
                limits = decider.starting(index, runs[index], limits, runs[index].started);
                start(index, runs[index].job.submitted);
                continue;
            }
            const auto node = in_flight.extract(in_flight.begin());
            const auto& [index, attempt] = node.mapped();
            decider.ended(index, attempt);
            if (runs[index].ending != Ending::completed || attempt.ending == Ending::completed) continue;
            if (const auto limits = decider.retry(index, attempt)) {
                decisions[index].attempts.push_back(*limits);
                start(index, attempt.ended);
            }
        }
    };
    for (size_t index = 0; index < runs.size(); ++index) {
        finish_before(runs[index].job.submitted);
        decisions[index] = decider.submitted(index, runs[index]);
        if (runs[index].started > runs[index].job.submitted)
            waiting.emplace(runs[index].started, index);
        else
            start(index, runs[index].job.submitted);
        if (index % 256 == 0) progress(static_cast<double>(index) / static_cast<double>(runs.size()));
    }
    finish_before(Instant::max());
    return decisions;
}

} // namespace sfit
