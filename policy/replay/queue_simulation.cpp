#include "policy/replay/queue_simulation.hpp"

#include "policy/base/text.hpp"
#include "policy/replay/backfill.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace sfit {
namespace {

/// Returns whether a limit ended the attempt before the job had come to its logged end.
bool play_out(Run& attempt, const Run& logged) {
    const Resources& limits = attempt.granted;
    attempt.ending = logged.ending;
    attempt.peak = logged.peak;
    attempt.cpu_time = logged.cpu_time;
    // Nothing says what a job that timed out needed, so it runs to any longer limit too.
    attempt.elapsed = logged.ending == Ending::timeout     ? std::max(limits.time, logged.job.request.time)
                      : logged.ending == Ending::completed ? logged.elapsed
                                                           : std::min(logged.elapsed, logged.job.request.time);
    Trial trial{attempt.elapsed > limits.time ? std::optional(Resource::time) : std::nullopt, limits[Resource::time]};
    if (logged.ending == Ending::completed) trial = try_limits(attempt, limits);
    if (trial.ran_out) kill_attempt(attempt, logged, trial);
    return trial.ran_out.has_value();
}

class Simulation {
public:
    Simulation(const std::vector<Run>& runs, std::int64_t cpus, Decider* decider, bool failures_first, double share)
        : runs_(runs), machine_(cpus), decider_(decider), failures_first_(failures_first), share_(share) {}

    std::vector<SimulatedAttempt> run(const std::function<void(double)>& progress) {
        for (size_t next = 0; next < runs_.size() || !endings_.empty();) {
            const Instant now = std::min(next < runs_.size() ? runs_[next].job.submitted : Instant::max(),
                                         endings_.empty() ? Instant::max() : endings_.begin()->first);
            while (!endings_.empty() && endings_.begin()->first == now)
                finish(endings_.extract(endings_.begin()).mapped());
            for (; next < runs_.size() && runs_[next].job.submitted == now; ++next) {
                arrive(next);
                if (next % 1024 == 0) progress(static_cast<double>(next) / static_cast<double>(runs_.size()));
            }
            for (const size_t job : machine_.schedule(now)) begin(job, now);
        }
        return std::move(attempts_);
    }

private:
    struct Live {
        Run attempt;
        Decider* decider = nullptr;
        bool urgent = false;
        bool killed = false;
    };

    void arrive(size_t job) {
        const Run& logged = runs_[job];
        Decider* decider = takes_part(logged, share_) ? decider_ : nullptr;
        const Decisions decisions =
            decider != nullptr ? decider->submitted(job, logged) : Decisions{{logged.job.request}};
        Live& live =
            live_[job] = {logged, decider, decider != nullptr && failures_first_ && goes_first(decisions.chances)};
        live.attempt.attempt = 1;
        enqueue(job, decisions.attempts[0]);
    }

    void enqueue(size_t job, const Resources& limits) {
        Live& live = live_.at(job);
        live.attempt.granted = limits;
        machine_.enqueue({job, live.attempt.job.cpus, limits.time, live.urgent});
    }

    void begin(size_t job, Instant now) {
        Live& live = live_.at(job);
        Run& attempt = live.attempt;
        live.killed = play_out(attempt, runs_[job]);
        attempt.started = now;
        attempt.ended = now + attempt.elapsed;
        endings_.emplace(attempt.ended, job);
        attempts_.push_back({job, attempt.job.submitted, now, attempt.ended, attempt.granted.time, !live.killed});
    }

    void finish(size_t job) {
        machine_.release(job);
        Live& live = live_.at(job);
        Run& attempt = live.attempt;
        if (live.decider != nullptr) live.decider->ended(job, attempt);
        if (!live.killed) {
            live_.erase(job);
            return;
        }
        const auto retry = live.decider != nullptr ? live.decider->retry(job, attempt) : std::nullopt;
        Resources by_hand = attempt.job.request;
        for (const Resource resource : all_resources) {
            const double had = attempt.granted[resource];
            const bool doubles = exhausted(attempt.ending) == resource && had >= by_hand[resource];
            by_hand.set(resource, std::max(by_hand[resource], doubles ? 2 * had : had));
        }
        attempt.job.submitted = attempt.ended;
        ++attempt.attempt;
        enqueue(job, retry.value_or(by_hand));
    }

    const std::vector<Run>& runs_;
    Backfiller machine_;
    Decider* decider_;
    bool failures_first_;
    double share_;
    std::unordered_map<size_t, Live> live_;
    std::multimap<Instant, size_t> endings_;
    std::vector<SimulatedAttempt> attempts_;
};

struct DelaySamples {
    std::vector<double> waits;
    std::vector<double> slowdowns;
    std::vector<double> spans;
    std::vector<double> delays;

    Delays summary() {
        if (waits.empty()) return {};
        const auto mean = [](const std::vector<double>& values) {
            return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
        };
        const auto median = [](std::vector<double>& values) {
            std::ranges::sort(values);
            return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
        };
        return {std::ssize(waits), mean(waits),   median(waits), mean(slowdowns),
                mean(spans),       median(spans), mean(delays)};
    }
};

double seconds_in(Seconds span) { return static_cast<double>(span.count()); }

} // namespace

bool takes_part(const Run& run, double share) {
    constexpr std::uint64_t lots = 1009;
    return static_cast<double>(fingerprint(run.user) % lots) < share * lots;
}

std::vector<SimulatedAttempt> simulate_queue(const std::vector<Run>& runs, std::int64_t cpus, Decider* decider,
                                             bool failures_first, const std::function<void(double)>& progress,
                                             double share) {
    return Simulation(runs, cpus, decider, failures_first, share).run(progress);
}

QueueFigures score_queue(const std::vector<Run>& runs, std::int64_t cpus, const std::vector<SimulatedAttempt>& attempts,
                         double share) {
    QueueFigures figures;
    DelaySamples all;
    DelaySamples failed;
    DelaySamples taking_part;
    std::vector<double> waits(runs.size());
    Instant end;
    for (const SimulatedAttempt& attempt : attempts) {
        const Run& logged = runs[attempt.job];
        const double work = logged.job.cpus * seconds_in(attempt.ended - attempt.started);
        waits[attempt.job] += seconds_in(attempt.started - attempt.submitted);
        end = std::max(end, attempt.ended);
        figures.utilisation += work;
        figures.lost += attempt.last ? 0 : work;
        figures.kills += attempt.last ? 0 : 1;
        if (!attempt.last) continue;
        const double span = seconds_in(attempt.ended - logged.job.submitted);
        const double length = seconds_in(std::max(
            logged.ending == Ending::completed ? logged.elapsed : std::min(logged.elapsed, logged.job.request.time),
            Seconds(10)));
        const bool is_failure = outcome_of(logged.ending).value_or(JobOutcome::completes) != JobOutcome::completes;
        for (DelaySamples* samples :
             {&all, is_failure ? &failed : nullptr, takes_part(logged, share) ? &taking_part : nullptr}) {
            if (samples == nullptr) continue;
            samples->waits.push_back(waits[attempt.job]);
            samples->slowdowns.push_back(std::max(1.0, span / length));
            samples->spans.push_back(span);
            samples->delays.push_back(span - seconds_in(attempt.ended - attempt.started));
        }
    }
    figures.all = all.summary();
    figures.failed = failed.summary();
    figures.taking_part = taking_part.summary();
    const double capacity = runs.empty() ? 1 : static_cast<double>(cpus) * seconds_in(end - runs[0].job.submitted);
    figures.utilisation /= capacity;
    figures.lost /= capacity;
    return figures;
}

std::int64_t peak_cpus(const std::vector<Run>& runs) {
    std::map<Instant, std::int64_t> changes;
    for (const Run& run : runs) {
        changes[run.started] += run.job.cpus;
        changes[run.ended] -= run.job.cpus;
    }
    std::int64_t busy = 0;
    std::int64_t peak = 0;
    for (const auto& change : changes) peak = std::max(peak, busy += change.second);
    return peak;
}

} // namespace sfit
