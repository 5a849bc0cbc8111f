#include "policy/replay/replay.hpp"
#include "policy/sizing/sizing.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace sfit {
namespace {

bool is_same_submission(const Job& a, const Job& b) {
    const auto members = [](const Job& job) {
        return std::tie(job.submitted, job.identity, job.partition, job.cpus, job.array_size, job.request,
                        job.unstated.time, job.unstated.memory);
    };
    return members(a) == members(b);
}

/// Does in memory what the wrapper and the agent do with their files.
class SfitDecider final : public Decider {
public:
    SfitDecider(const Model& model, const ReplayRules& rules) : model_(model), rules_(rules) {}

    Decisions submitted(size_t index, const Run& logged) override {
        User& user = users_[logged.user];
        // An array's tasks are alike, and arrive together.
        Repeat& repeat = user.last_submitted;
        if (!repeat.job || !is_same_submission(*repeat.job, logged.job) || repeat.first.stake ||
            repeat.cuts != user.cuts_in_flight[repeat.first.family]) {
            const std::uint32_t family = user.history.family_of(logged.job.identity);
            const Sizing sizing =
                size_job(model_, user.history, logged.job, rules_for(user, logged.job, family, logged.job.submitted));
            repeat = {logged.job,
                      user.cuts_in_flight[family],
                      sizing.limits,
                      {sizing.outcome, family, sizing.cut, sizing.stake}};
        }
        user.add_stake(repeat.first.family, repeat.first.stake);
        user.cuts_in_flight[repeat.first.family] += repeat.first.cut ? 1 : 0;
        in_flight_[index] = repeat.first;
        return {{repeat.limits}, repeat.first.outcome.chances};
    }

    Resources starting(size_t index, const Run& logged, const Resources& limits, Instant now) override {
        if (!rules_.retry || settings_for(logged.job).mode == Mode::advise) return limits;
        User& user = users_[logged.user];
        FirstAttempt& job = in_flight_[index];
        int& cuts = user.cuts_in_flight[job.family];
        cuts -= job.cut;
        user.add_stake(job.family, Stake{} - job.stake);
        const auto [raised, stake] =
            size_again(model_, user.history, logged.job, rules_for(user, logged.job, job.family, now), {limits}, now);
        const Resources again = raised[0];
        job.stake = stake.value_or(job.stake);
        user.add_stake(job.family, job.stake);
        if (stake) user.last_submitted.job.reset();
        job.cut = again.time < logged.job.request.time || again.memory < logged.job.request.memory;
        cuts += job.cut;
        return again;
    }

    void ended(size_t index, const Run& attempt) override {
        User& user = users_[attempt.user];
        user.history.add(attempt);
        user.last_submitted.job.reset();
        if (attempt.attempt > 1) return;
        const auto job = in_flight_.extract(index);
        score_outcome(user.history, job.mapped().outcome, attempt);
        user.cuts_in_flight[job.mapped().family] -= job.mapped().cut ? 1 : 0;
        user.add_stake(job.mapped().family, Stake{} - job.mapped().stake);
    }

    std::optional<Resources> retry(size_t index, const Run& attempt) override {
        if (!rules_.retry) return std::nullopt;
        History& history = users_[attempt.user].history;
        double& spent = retry_core_hours_[index];
        const RetryProblem problem{.failed = attempt,
                                   .retry_core_hours = spent,
                                   .partitions = {{attempt.job.partition, site_bounds(attempt.job, attempt.ended)}},
                                   .caps = settings_for(attempt.job).caps};
        const RetryOption option = decide_recovery(model_, history, problem).chosen;
        if (option.remedy == Remedy::stop) return std::nullopt;
        spent += charged_core_hours(attempt, option);
        history.note_retry(attempt.id, attempt.job.identity, option.limits);
        return option.limits;
    }

private:
    struct FirstAttempt {
        OutcomeForecast outcome;
        std::uint32_t family = 0;
        bool cut = false;
        Stake stake;
    };
    /// A decision that holds for the same job again, until the history changes.
    struct Repeat {
        std::optional<Job> job;
        int cuts = 0;
        Resources limits;
        FirstAttempt first;
    };
    struct User {
        History history;
        std::unordered_map<std::uint32_t, int> cuts_in_flight;
        std::unordered_map<std::uint32_t, int> shown_raises;
        double staked = 0;
        Repeat last_submitted;

        void add_stake(std::uint32_t family, const Stake& stake) {
            staked += stake.core_seconds;
            shown_raises[family] += stake.shown;
        }
    };

    PartitionSettings settings_for(const Job& job) const {
        return settings_in(job.partition, rules_.partitions, {"", rules_.mode, rules_.caps});
    }

    PerResource<Bounds> site_bounds(const Job& job, Instant now) const {
        PerResource<Bounds> bounds = unbounded;
        if (rules_.longest) bounds.time.tighten(seconds_in(std::max(rules_.longest->at(now), job.request.time)));
        return bounds;
    }

    SizingRules rules_for(User& user, const Job& job, std::uint32_t family, Instant now) const {
        const PartitionSettings settings = settings_for(job);
        SizingRules rules{.mode = settings.mode,
                          .kill_budget = rules_.kill_budget,
                          .max_boost = settings.caps.boost,
                          .bounds = site_bounds(job, now),
                          .cuts_in_flight = user.cuts_in_flight[family],
                          .watched = rules_.retry,
                          .raise_budget = rules_.raise_budget,
                          .in_flight = {user.staked, user.shown_raises[family]}};
        settings.caps.apply_to(rules.bounds, job.request, 1);
        if (!rules_.cuts_time) rules.bounds.time.floor = job.request[Resource::time];
        return rules;
    }

    const Model& model_;
    ReplayRules rules_;
    std::unordered_map<std::string, User> users_;
    std::unordered_map<size_t, FirstAttempt> in_flight_;
    std::unordered_map<size_t, double> retry_core_hours_;
};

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

void LongestLimits::add(const Run& run) {
    note(run.started, std::max(run.job.request.time, run.granted.time));
    // Where limits are not enforced, a job shows what is allowed by running so long.
    if (run.ending == Ending::completed) note(run.ended, run.elapsed);
}

void LongestLimits::note(Instant moment, Seconds limit) {
    if (limit <= at(moment)) return;
    auto later = std::next(records_.insert_or_assign(moment, limit).first);
    while (later != records_.end() && later->second <= limit) later = records_.erase(later);
}

Seconds LongestLimits::at(Instant moment) const {
    const auto later = records_.upper_bound(moment);
    return later == records_.begin() ? Seconds(0) : std::prev(later)->second;
}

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

std::unique_ptr<Decider> sfit_decider(const Model& model, const ReplayRules& rules) {
    return std::make_unique<SfitDecider>(model, rules);
}

std::vector<Decisions> replay(const Model& model, const std::vector<Run>& runs, const ReplayRules& rules,
                              const std::function<void(double)>& progress) {
    return run_replay(*sfit_decider(model, rules), runs, progress);
}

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
