#include "policy/sizing/sizing.hpp"

#include "policy/base/numbers.hpp"
#include "policy/base/text.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sfit {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"advise", "protect", "fit"};

/// Where runs complete without being measured, the networks see only the kills among them.
bool sees_only_kills(const std::vector<SimilarJob>& similar_jobs, Resource resource) {
    const auto need_of = [&](const SimilarJob& similar) { return similar.past->observed[resource].need; };
    return std::ranges::none_of(similar_jobs, &Evidence::measured, need_of) &&
           std::ranges::any_of(similar_jobs, &Evidence::is_bounded, need_of);
}

/// Gives each resource its forecast. The networks give its shape, and the outcome models its chance of exceeding the
/// request, so that the two cannot disagree.
void forecast(Sizing& sizing, const Model& model, const History& history, const Job& job,
              const std::vector<SimilarJob>& similar_jobs, const std::vector<SimilarJob>& of_memory, bool watched) {
    constexpr size_t most_repeats = 23;
    PerResource<double> risks;
    PerResource<double> for_any_task{1, 1}; // the outcome models know only whether any task of an array ran out
    for (const Resource resource : all_resources) {
        if (similar_jobs.empty() || job.request[resource] <= 0) continue;
        std::vector<SimilarJob> seen = resource == Resource::memory ? of_memory : similar_jobs;
        // The networks were trained on no more repeats than that.
        if (std::ranges::all_of(seen, &SimilarJob::is_of_family) && resource == Resource::memory)
            seen.resize(std::min(seen.size(), most_repeats));
        Forecast& need = sizing.choices[resource].forecast.emplace(forecast_need(model, job, resource, seen, history));
        if (resource == Resource::memory) need.peaks = peaks_of(resource, of_memory);
        const double of_worst_task = need.chance_above(need.request);
        if (watched) need.spread_over_tasks(resource);
        if (of_worst_task > 0) for_any_task[resource] = need.chance_above(need.request) / of_worst_task;
        if (!need.rests_on_upper_bounds(resource) && !sees_only_kills(similar_jobs, resource))
            risks[resource] = need.chance_above(need.request);
    }
    OutcomeForecast& outcome = sizing.outcome =
        forecast_outcome(model.classifier, history.model_scores(), outcome_features(job, similar_jobs, history), risks);
    for (const Resource resource : all_resources) {
        auto& need = sizing.choices[resource].forecast;
        const double by_outcomes =
            for_any_task[resource] *
            outcome[resource == Resource::time ? JobOutcome::timeout : JobOutcome::out_of_memory];
        // The outcome models know nothing of invocations and inputs.
        const bool proven =
            job.identity.invocation != 0 && guardrails_for(job, resource, similar_jobs, watched).proven_by != nullptr;
        risks[resource] = proven ? std::max(risks[resource], by_outcomes) : by_outcomes;
        if (need && need->rests_on_upper_bounds(resource))
            risks[resource] = std::min(risks[resource], need->chance_above(need->request));
        else if (need)
            need->set_risk(risks[resource]);
    }
    outcome.set_risks(risks);
}

/// How many of the family's jobs may be in flight with this limit, which is not staked.
double shown_raises_allowed(const History& history, const Job& job, double limit, bool is_overspent) {
    const std::uint32_t family = history.family_of(job.identity);
    const double request = job.request[Resource::time];
    double completed = 0;
    double lost = 0;
    for (size_t at = 0; at < history.jobs().size(); ++at) {
        const JobKey& key = history.job_keys()[at];
        const PastJob& past = history.jobs()[at];
        if (key.family != family || past.job.cpus != job.cpus) continue;
        const Evidence& need = past.observed.time.need;
        if (past.job.request.time == job.request.time) {
            completed += key.completed_beyond + (past.observed.time.is_projected() && key.lost_beyond == 0 ? 1 : 0);
            lost += key.lost_beyond;
        } else if (need.lower > request) {
            completed += need.is_bounded() ? 1 : 0;
            lost += need.killed && !need.is_bounded() ? 1 : 0;
        }
    }
    const bool pays = completed * request >= numbers::least_return * lost * (limit - request);
    // Each run that completed has also made a loss less likely.
    return pays && (lost == 0 || !is_overspent) ? completed * (numbers::jobs_per_run + completed - 1) : 0;
}

/// A raise of time is a bet with its owner's allocation, since the job may use all of it and still not finish.
/// This is how far the budget lets the time of one submission be raised.
class RaiseRoom {
public:
    /// `shown_limit` is what the job's nearest completed runs call for. `in_flight` has the core-seconds of all the
    /// user's other raises, and the count of those in the job's family.
    RaiseRoom(const History& history, const Job& job, double shown_limit, double raise_budget, const Stake& in_flight)
        : request_(job.request[Resource::time]), unstaked_(request_), tasks_(job.array_size),
          cores_(1.0 * job.cpus * job.array_size), room_(history.user_stats().room_for_raises(raise_budget)) {
        if (shown_limit > request_ &&
            in_flight.shown + tasks_ <= shown_raises_allowed(history, job, shown_limit, room_ < 0))
            unstaked_ = shown_limit;
        room_ = std::max(room_ - in_flight.core_seconds, 0.0);
    }

    /// The limit up to which nothing is staked: the shown one, or else the request.
    double unstaked() const { return unstaked_; }
    double highest() const { return unstaked_ + numbers::largest_stake * room_ / cores_; }
    /// The share of the room that each further second takes.
    double share_per_second() const { return cores_ / std::max(room_, 1.0); }
    Stake stake_at(double limit) const {
        return {cores_ * std::max(limit - unstaked_, 0.0), limit > request_ && unstaked_ > request_ ? tasks_ : 0};
    }

private:
    double request_;
    double unstaked_;
    int tasks_;
    double cores_;
    double room_;
};

/// Chooses the limit for one resource of a job that has a request for it.
class Chooser {
public:
    Chooser(const History& history, const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
            const Peaks& peaks, const SizingRules& rules)
        : history_(history), job_(job), resource_(resource), rules_(rules), request_(job.request[resource]),
          guardrails_(guardrails_for(job, resource, similar_jobs, rules.watched)),
          floor_(floor_for(job, resource, peaks, rules.cuts_in_flight)) {
        if (resource != Resource::time) return;
        if (guardrails_.proven_by != nullptr && guardrails_.shown_limit == 0)
            guardrails_.shown_limit = numbers::headroom * history.longest_beyond_request(job);
        room_.emplace(history, job, allowed(guardrails_.shown_limit), rules.raise_budget, rules.in_flight);
    }

    /// Returns what the advised limit stakes.
    Stake choose(Choice& choice) const {
        const bool has_forecast = choice.forecast && !choice.forecast->anchors.empty();
        choice.proven_by = guardrails_.proven_by;
        choice.rationale = has_forecast || choice.proven_by != nullptr ? Rationale::fits : Rationale::no_history;
        const double cheapest = has_forecast ? cheapest_by(*choice.forecast) : request_;
        const double wanted = std::max(cheapest, guardrails_.proven_limit);
        choice.wanted = rules_.bounds[resource_].round_up(wanted);
        if (is_futile()) {
            choice.rationale = Rationale::at_ceiling;
        } else if (wanted > request_) {
            // The highest that the budget has room for.
            for (const double limit : {guardrails_.proven_limit, cheapest, guardrails_.shown_limit})
                if (!room_ || allowed(limit) <= room_->highest())
                    choice.advised = std::max(choice.advised, allowed(limit));
            choice.rationale = allowed(wanted) == request_   ? Rationale::at_ceiling
                               : choice.advised == request_  ? Rationale::over_budget
                               : choice.proven_by != nullptr ? Rationale::outgrew
                                                             : Rationale::at_risk;
        } else if (choice.wanted * numbers::least_change <= request_) {
            choice.advised = choice.wanted;
            choice.rationale = Rationale::oversized;
        }
        return room_ ? room_->stake_at(choice.advised) : Stake{};
    }

private:
    /// Whether the job's progress has shown that the most which is allowed would not do either.
    bool is_futile() const {
        const PastJob* past = guardrails_.proven_by;
        return past != nullptr && past->observed[resource_].is_projected() &&
               allowed(guardrails_.proven_limit) * numbers::headroom < guardrails_.proven_limit;
    }

    /// A raise to this amount, made round and kept within the caps.
    double allowed(double amount) const {
        if (amount <= request_) return request_;
        const Bounds& bounds = rules_.bounds[resource_];
        const double units = resource_ == Resource::memory ? bounds.step : 1;
        const double round = units * round_limit(resource_, amount / units);
        return std::max(request_, bounds.cap(std::min(round, request_ * rules_.max_boost)));
    }

    double cheapest_by(const Forecast& forecast) const {
        Prices prices = prices_for(job_, resource_, history_.user_stats(), rules_.kill_budget);
        double highest = guardrails_.highest_guess;
        if (room_) {
            prices.stake = numbers::room_price * room_->share_per_second() * request_;
            prices.unstaked = room_->unstaked() / request_;
            const bool is_at_risk =
                guardrails_.proven_by != nullptr || forecast.chance_above(request_) >= numbers::least_risk;
            highest = is_at_risk ? std::min(highest, room_->highest()) : 0;
        }
        const double lowest = std::max(rules_.bounds[resource_].floor, floor_);
        return cheapest_limit(forecast, resource_, prices, std::min(request_, lowest), std::max(request_, highest));
    }

    const History& history_;
    const Job& job_;
    Resource resource_;
    const SizingRules& rules_;
    double request_;
    Guardrails guardrails_;
    double floor_;
    std::optional<RaiseRoom> room_; ///< for time
};

/// The core-seconds that a kill by a cut of this resource would lose.
double work_at_stake(const Choice& time, const Job& job, Resource resource) {
    if (resource == Resource::time) return job.cpus * time.advised;
    const double run = time.forecast ? std::min(time.forecast->quantile(0.5), time.advised) : time.advised;
    return job.cpus * run * numbers::work_before_oom;
}

Sizing size_among(const Model& model, const History& history, const Job& job, const SizingRules& rules,
                  const std::vector<SimilarJob>& similar_jobs) {
    Sizing sizing{.to_limit = runs_to_limit(history, job, rules.longest)};
    const std::vector<SimilarJob> of_memory = telling_of_memory(history, job, similar_jobs);
    const PerResource<Peaks> peaks{peaks_of(Resource::time, similar_jobs), peaks_of(Resource::memory, of_memory)};
    // The wrapper has no model until the first sync.
    if (!model.classifier.layers.empty()) forecast(sizing, model, history, job, similar_jobs, of_memory, rules.watched);
    for (const Resource resource : all_resources) {
        Choice& choice = sizing.choices[resource];
        choice.limit = choice.advised = job.request[resource];
        choice.tasks = job.array_size;
        for (const SimilarJob& similar : similar_jobs)
            if (choice.parameter.empty()) choice.parameter = similar.scale[resource].parameter;
        if (choice.limit <= 0 || rules.bounds[resource].fixed) continue;
        choice.wanted = choice.limit;
        if (resource == Resource::time && sizing.to_limit != ToLimit::no)
            choice.rationale = Rationale::to_limit;
        else
            sizing.stake =
                sizing.stake + Chooser(history, job, resource, similar_jobs, peaks[resource], rules).choose(choice);
    }
    if (rules.mode == Mode::advise) sizing.stake = {};
    for (const Resource resource : all_resources) {
        Choice& choice = sizing.choices[resource];
        const double request = job.request[resource];
        if (choice.rationale == Rationale::oversized &&
            rules.cuts_in_flight + job.array_size > cuts_allowed(history, job, resource,
                                                                 work_at_stake(sizing.choices.time, job, resource),
                                                                 rules.kill_budget)) {
            choice.advised = request;
            choice.rationale = Rationale::too_many_cuts;
        }
        if (rules.mode == Mode::fit || (rules.mode == Mode::protect && choice.advised > request))
            choice.limit = choice.advised;
        sizing.limits.set(resource, choice.limit);
        sizing.cut = sizing.cut || choice.limit < request;
    }
    sizing.cpu_use = forecast_cpu_use(job, similar_jobs);
    sizing.family_jobs = static_cast<int>(std::ranges::count_if(similar_jobs, &SimilarJob::is_of_family));
    return sizing;
}

constexpr double grid_step = std::numbers::ln2 / numbers::steps_per_doubling;

/// One for a user whose harm is at the aim, and growing with it. `prior` is taken to be at the aim too.
double pressure(double harm, double total, double prior, double budget) {
    const double over_aim = (harm / budget - numbers::budget_aim * total) / (total + prior);
    return std::exp(std::min(numbers::price_response * over_aim, 20.0)) * SizingRules{}.kill_budget / budget;
}

} // namespace

std::string_view name_of(Mode mode) { return mode_names.at(static_cast<size_t>(mode)); }

std::optional<Mode> mode_named(std::string_view name) { return enum_named<Mode>(mode_names, name); }

Sizing size_job(const Model& model, const History& history, const Job& job, const SizingRules& rules) {
    if (!job.identity.groups.empty()) return size_tasks(model, history, job, rules);
    return size_among(model, history, job, rules, history.similar_jobs(job));
}

LateRaise size_again(const Model& model, const History& history, Job job, SizingRules rules,
                     std::vector<Resources> limits, Instant now) {
    const auto similar_jobs = history.similar_jobs(job);
    const auto is_news = [&](const SimilarJob& similar) {
        return similar.is_of_family() && similar.past->ended >= job.submitted;
    };
    if (std::ranges::none_of(similar_jobs, is_news)) return {limits};
    job.submitted = now;
    // Its cut is in flight already, so only new evidence can take that back.
    rules.cuts_in_flight = 1 - job.array_size;
    rules.watched = true;
    const Sizing wanted = job.identity.groups.empty() ? size_among(model, history, job, rules, similar_jobs)
                                                      : size_tasks(model, history, job, rules);
    LateRaise raise{std::move(limits)};
    for (size_t group = 0; group < raise.limits.size(); ++group) {
        const Resources& own = wanted.task_limits.empty() ? wanted.limits : wanted.task_limits.at(group);
        for (const Resource resource : all_resources) {
            if (own[resource] <= 0 || own[resource] < numbers::least_change * raise.limits[group][resource]) continue;
            raise.limits[group].set(resource, own[resource]);
            if (resource == Resource::time) raise.stake = wanted.stake;
        }
    }
    return raise;
}

void score_outcome(History& history, const OutcomeForecast& forecast, const Run& run) {
    if (const auto outcome = outcome_as_requested(run)) learn_outcome(history.model_scores(), forecast, *outcome);
}

Prices prices_for(const Job& job, Resource resource, const UserStats& user_stats, double kill_budget) {
    const double own = reservation(job, resource, job.request[resource]);
    const double usual = user_stats.resource_stats[resource].reservation.value;
    const double usual_work = user_stats.work / std::max(user_stats.jobs, 1.0);
    // A kill counts the same whatever the job's size, so it is dear for a small job.
    const double smallness = usual > 0 ? std::min(usual / own, numbers::most_kill_prices) : 1;
    return {.kill = numbers::kill_price * smallness,
            .work = numbers::work_price,
            .kill_by_cut = pressure(user_stats.kills, user_stats.jobs, numbers::prior_jobs, kill_budget),
            .work_by_cut =
                pressure(user_stats.lost_work, user_stats.work, numbers::prior_jobs * usual_work + 1, kill_budget)};
}

double cheapest_limit(const Forecast& forecast, Resource resource, const Prices& prices, double lowest,
                      double highest) {
    const auto steps_to = [&](double amount) {
        return static_cast<size_t>(std::min(std::abs(std::log(amount / forecast.request)), 5.0) / grid_step + 1e-6);
    };
    const size_t below = steps_to(lowest);
    const double first = -static_cast<double>(below) * grid_step;
    const auto chances =
        forecast.mixture.chances_above(first, grid_step, static_cast<int>(below + steps_to(highest) + 1));
    const bool is_time = resource == Resource::time;
    std::pair best{std::numeric_limits<double>::infinity(), 1.0};
    const auto weigh = [&](double share, double chance) {
        const double anyway = share < 1 ? chances[below] : chance;
        const double by_cut = std::min(chance - anyway, forecast.most_chance_above(share * forecast.request));
        const double lost = is_time ? std::min(share, 1.0) : numbers::work_before_oom;
        const double reserved = is_time && share > 1 ? 1 + numbers::longer_price * (share - 1) : share;
        const double staked = prices.stake * std::max(share - prices.unstaked, 0.0);
        // The rerun reserves the request once more.
        const double cost = reserved + staked + anyway * (1 + prices.kill + prices.work * (is_time ? 1 : lost)) +
                            by_cut * (1 + prices.kill * prices.kill_by_cut + prices.work * prices.work_by_cut * lost);
        best = std::min(best, {cost, share});
    };
    for (size_t point = 0; point < chances.size(); ++point)
        weigh(point == below ? 1 : std::exp(first + static_cast<double>(point) * grid_step), chances[point]);
    if (!is_time && lowest < forecast.request) weigh(lowest / forecast.request, forecast.chance_above(lowest));
    return forecast.request * best.second;
}

} // namespace sfit
