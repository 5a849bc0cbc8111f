#include "policy/recovery/retry_choice.hpp"

#include "policy/history/similarity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace sfit {
namespace {

// Chosen by replay; docs/benchmarks.md says how.
constexpr double memory_weight = 0.3;     ///< of the requested memory, against the job's CPUs
constexpr double wait_weight = 0.1;       ///< of an hour in the queue, against an hour of the job's CPUs
constexpr double lost_work_weight = 0.35; ///< of a failed attempt, on top of what it reserved
constexpr double setbacks_to_stop = 40;

/// The chance that the job's need exceeds an amount, given that it exceeded `bound`.
class Shortfall {
public:
    Shortfall(const Model& model, const History& history, const Job& job, Resource resource, double bound)
        : bound_(bound), curable_(history.experience().curable(job, resource)) {
        // Kills teach a forecast that needs go past a limit, but not how far, so they are left out.
        // So are mere upper bounds, which would pass for needs just beyond the limit.
        auto relatives = history.relatives(job);
        std::erase_if(relatives, [&](const Relative& relative) {
            const Evidence& need = relative.past->proof[resource].need;
            return need.killed ? !need.measured : need.is_wide();
        });
        forecast_ = forecast_need(model, job, resource, relatives, history);
        const auto needs = history.experience().rescued_needs(job, resource);
        std::vector<Mixture::Component> components;
        components.reserve(needs.size());
        for (const double need : needs) components.push_back({0.01F, static_cast<float>(std::log(need)), 0.06F});
        rescued_ = Mixture(std::move(components));
        at_bound_ = foreseen(bound);
        // Trust grows with the runs that were measured beyond the bound, and with how far this failure was foreseen.
        witnesses_ =
            static_cast<double>(std::count_if(relatives.begin(), relatives.end(), [&](const Relative& relative) {
                const Proof& proof = relative.past->proof[resource];
                return proof.need.kind() == Evidence::Kind::measured &&
                       (proof.need.amount() > bound || proof.need.amount() > relative.past->job.request[resource]);
            }));
        trust_ = (witnesses_ + 2) / (witnesses_ + 2.7) * at_bound_ / (at_bound_ + 0.01);
    }

    double beyond(double amount) const {
        const double heavy_tail = std::pow(bound_ / amount, 1.9);
        return 1 - curable_ +
               curable_ * std::min(1.0, std::lerp(heavy_tail, foreseen(amount) / (at_bound_ + 1e-12), trust_));
    }
    double curable() const { return curable_; }
    bool has_precedent() const { return witnesses_ > 0 || !rescued_.components().empty(); }

private:
    double foreseen(double amount) const {
        return forecast_.chance_above(amount) + rescued_.chance_above(std::log(amount / forecast_.request));
    }

    double bound_;
    double curable_;
    Forecast forecast_;
    Mixture rescued_;
    double at_bound_ = 0;
    double trust_ = 0;
    double witnesses_ = 0;
};

int cpus_billed(const Course& course) { return std::max(course.cpus, course.billed_cpus); }

struct Candidate {
    Course course;
    double cost = 0;   ///< of this attempt alone
    double covers = 0; ///< the largest need that it would meet
    double fails = 1;  ///< the chance that the need is larger still
};

class Planner {
public:
    Planner(const History& history, const Predicament& predicament)
        : history_(history), predicament_(predicament), failed_(predicament.failed) {}

    /// What an attempt reserves, and its owner's wait.
    double cost_of(const Course& course) const {
        const Resources& request = failed_.job.request;
        const double memory_share = request.memory ? course.limits.memory / request.memory : 1;
        const double wait = static_cast<double>(history_.experience().queue_wait(course.partition).count());
        const double reserved = std::max(course.limits[Resource::time], 60.0) *
                                (cpus_billed(course) + memory_weight * (memory_share - 1) * failed_.job.cpus);
        return (std::max(reserved, 0.0) + wait_weight * wait * failed_.job.cpus) / 3600;
    }

    /// A setback costs an attempt like this one and two of its owner's usual jobs, so that small jobs matter too.
    double stop_cost(const Course& typical) const {
        return setbacks_to_stop * (cost_of(typical) + 2 * history_.ledger().habits.time.reservation.value / 3600);
    }

    Course unchanged() const {
        return {Remedy::same_again, failed_.granted, failed_.job.cpus, predicament_.venues[0].partition};
    }

    /// Each venue, CPU count and limit that would cover more than `bound`.
    std::vector<Candidate> boosts(Resource resource, double bound) const {
        const double request = failed_.job.request[resource];
        const double scaling = history_.experience().cpu_scaling(failed_.job);
        std::vector<Candidate> candidates;
        for (const Venue& venue : predicament_.venues) {
            const Bounds& bounds = venue.bounds[resource];
            const double highest = bounds.cap(request * predicament_.caps.boost);
            const int most_cpus =
                resource == Resource::time && cores_were_busy() ? std::min(predicament_.most_cpus, venue.most_cpus) : 0;
            for (int cpus = failed_.job.cpus; admits(venue, resource) && cpus <= std::max(most_cpus, failed_.job.cpus);
                 cpus *= 2) {
                const double speed = std::pow(1.0 * cpus / failed_.job.cpus, scaling);
                if (cpus > failed_.job.cpus && speed < smallest_boost) continue;
                Course course{remedy_for(resource, venue, cpus), failed_.granted, cpus, venue.partition};
                double limit = 0;
                // A job that a cut killed gets at least what its owner asked for.
                for (double wanted = std::max(request, smallest_boost * bound / speed); limit < highest;
                     wanted = limit * grid_ratio) {
                    course.limits.set(resource, limit = std::min(highest, bounds.round_up(wanted)));
                    course.billed_cpus = venue.added_cpus.cpus_for(course.limits.memory, cpus);
                    if (limit * speed > 1.05 * bound || (limit == request && limit > bound))
                        candidates.push_back({course, cost_of(course), limit * speed});
                }
            }
        }
        std::stable_sort(candidates.begin(), candidates.end(),
                         [](const auto& a, const auto& b) { return a.covers < b.covers; });
        return candidates;
    }

    /// The same limits again, here and wherever else they are allowed.
    std::vector<Course> reruns(double chance, double stop_cost) const {
        std::vector<Course> courses;
        for (const Venue& venue : predicament_.venues) {
            if (!admits(venue, std::nullopt)) continue;
            Course course{&venue == predicament_.venues.data() ? Remedy::same_again : Remedy::other_partition,
                          failed_.granted, failed_.job.cpus, venue.partition, chance};
            course.expected_cost = stop_cost;
            for (int left = failed_.ending == Ending::interrupted ? attempts_left() : 1; left > 0; --left)
                course.expected_cost = cost_of(course) + (1 - chance) * std::min(stop_cost, course.expected_cost);
            courses.push_back(std::move(course));
        }
        return courses;
    }

    /// Sets each candidate's expected cost, given the best play after it fails.
    void iterate(std::vector<Candidate>& candidates, double stop_cost) const {
        // Beyond its cost, a failed retry is one more wait and one more surprise for its owner.
        const double failure_price = 1.12 * stop_cost / setbacks_to_stop;
        std::vector<double> after_failing(candidates.size(), stop_cost);
        const auto value = [&](size_t next, double chance_so_far) {
            const Candidate& candidate = candidates[next];
            return candidate.cost + candidate.fails / chance_so_far *
                                        (failure_price + lost_work_weight * candidate.cost + after_failing[next]);
        };
        for (int left = 1; left < attempts_left(); ++left) {
            // Each state reads only later ones, which still hold the values for one attempt fewer.
            for (size_t state = 0; state < candidates.size(); ++state)
                for (size_t next = state + 1; next < candidates.size(); ++next)
                    after_failing[state] = std::min(after_failing[state], value(next, candidates[state].fails));
        }
        for (size_t next = 0; next < candidates.size(); ++next) {
            candidates[next].course.chance = 1 - candidates[next].fails;
            candidates[next].course.expected_cost = value(next, 1);
        }
    }

    /// Run times vary from node to node, so a job that has finished in this time before may do so again.
    double chance_of_a_fluke() const {
        double runs = 0;
        double finished = 0;
        for (const Relative& relative : history_.relatives(failed_.job)) {
            const PastJob& past = *relative.past;
            if (past.job.identity.invocation == 0 || past.job.identity.invocation != failed_.job.identity.invocation ||
                contains(failed_.id, "_"))
                continue;
            runs += 1;
            finished +=
                past.ending == Ending::completed && past.proof.time.need.amount() <= failed_.granted[Resource::time]
                    ? 1
                    : 0;
        }
        return failed_.ending == Ending::timeout && failed_.attempt == 1 ? 0.5 * finished / (runs + 1) : 0;
    }

private:
    static constexpr double smallest_boost = 1.25;
    static constexpr double grid_ratio = 1.19;

    int attempts_left() const { return predicament_.caps.attempts - failed_.attempt; }

    bool cores_were_busy() const {
        return static_cast<double>(failed_.cpu_time.count()) >= 0.7 * failed_.job.cpus * failed_.elapsed_seconds();
    }

    /// Whether another venue allows the limits that are not being changed.
    bool admits(const Venue& venue, std::optional<Resource> changing) const {
        if (&venue == predicament_.venues.data() && !predicament_.ran_elsewhere) return true;
        return venue.most_cpus >= failed_.job.cpus &&
               std::all_of(all_resources.begin(), all_resources.end(), [&](Resource resource) {
                   return resource == changing || failed_.granted[resource] <= venue.bounds[resource].ceiling;
               });
    }

    Remedy remedy_for(Resource resource, const Venue& venue, int cpus) const {
        if (&venue != predicament_.venues.data()) return Remedy::other_partition;
        return cpus > failed_.job.cpus      ? Remedy::more_cpus
               : resource == Resource::time ? Remedy::more_time
                                            : Remedy::more_memory;
    }

    const History& history_;
    const Predicament& predicament_;
    const Run& failed_;
};

Decision choose_among(std::vector<Course> courses, const Predicament& predicament, double stop_cost,
                      std::string reason) {
    const auto over_cap = [&](const Course& course) {
        return predicament.retry_core_hours + charged_core_hours(predicament.failed, course) >
               predicament.caps.core_hours;
    };
    const auto worthwhile = [&](const Course& course) { return course.expected_cost < stop_cost; };
    if (std::any_of(courses.begin(), courses.end(), worthwhile))
        reason = fmt::format("a retry would pass the cap of {:g} core-hours", predicament.caps.core_hours);
    std::erase_if(courses, over_cap);
    courses.push_back({.expected_cost = stop_cost});
    std::stable_sort(courses.begin(), courses.end(),
                     [](const Course& a, const Course& b) { return a.expected_cost < b.expected_cost; });

    Decision decision{.chosen = courses[0], .reason = courses[0].remedy == Remedy::stop ? std::move(reason) : ""};
    for (Course& course : courses) {
        const auto same_kind = [&](const Course& other) {
            return other.remedy == course.remedy && other.partition == course.partition;
        };
        if (std::none_of(decision.weighed.begin(), decision.weighed.end(), same_kind))
            decision.weighed.push_back(std::move(course));
    }
    return decision;
}

} // namespace

std::string_view name_of(Remedy remedy) {
    return std::array{"more memory",       "more time", "more CPUs", "the same again",
                      "another partition", "migration", "stopping"}
        .at(static_cast<size_t>(remedy));
}

double charged_core_hours(const Run& failed, const Course& course) {
    const bool undoes_cut =
        killed_by_cut(failed) && course.limits.time <= failed.job.request.time && course.cpus == failed.job.cpus;
    return undoes_cut ? 0 : cpus_billed(course) * course.limits[Resource::time] / 3600;
}

Decision decide_recovery(const Model& model, const History& history, const Predicament& predicament) {
    const Run& failed = predicament.failed;
    if (failed.attempt >= predicament.caps.attempts)
        return {.reason = fmt::format("the cap of {} is reached", counted(predicament.caps.attempts, "attempt"))};
    const Planner planner(history, predicament);
    const auto resource = exhausted(failed.ending);
    if (!resource) {
        const double stop_cost = planner.stop_cost(planner.unchanged());
        const auto courses = planner.reruns(history.experience().rerun_survives(), stop_cost);
        return choose_among(courses, predicament, stop_cost,
                            courses.empty() ? "the cluster does not allow its limits" : "it keeps being interrupted");
    }
    const double request = failed.job.request[*resource];
    if (predicament.venues[0].bounds[*resource].fixed || request <= 0)
        return {.reason = fmt::format("its {} is not sfit's to change", name_of(*resource))};

    const double bound = std::max(evidence_of(failed, *resource).lower, failed.granted[*resource]);
    Course doubled = planner.unchanged();
    doubled.limits.set(*resource, std::max(request, 2 * bound));
    const double stop_cost = planner.stop_cost(doubled);
    const Shortfall shortfall(model, history, failed.job, *resource, bound);
    std::vector<Candidate> candidates = planner.boosts(*resource, bound);
    for (Candidate& candidate : candidates) candidate.fails = shortfall.beyond(candidate.covers);
    planner.iterate(candidates, stop_cost);

    std::vector<Course> courses = planner.reruns(planner.chance_of_a_fluke(), stop_cost);
    // Large memory means other nodes and other queues, so it is approached in steps unless a past job showed the need.
    const bool in_steps =
        *resource == Resource::memory && !shortfall.has_precedent() && failed.attempt + 1 < predicament.caps.attempts;
    // A cut that killed says nothing against the request, so that comes next unless more is known to help.
    const bool back_to_request = killed_by_cut(failed) && history.ledger().habits[*resource].raise_helps() < 0.15;
    for (Candidate& candidate : candidates) {
        if (in_steps && candidate.covers > std::max(request, 4 * bound)) break;

        if (back_to_request && candidate.covers > std::max(request, candidates.front().covers)) break;
        // sfit always makes good its own cut, whatever it has learned of the family.
        if (killed_by_cut(failed))
            candidate.course.expected_cost = std::min(candidate.course.expected_cost, 0.99 * stop_cost);
        courses.push_back(std::move(candidate.course));
    }
    const std::string_view name = name_of(*resource);
    Decision decision = choose_among(std::move(courses), predicament, stop_cost,
                                     candidates.empty() ? fmt::format("no more {} is allowed", name)
                                     : shortfall.curable() < 0.5
                                         ? fmt::format("more {} has not helped jobs like it", name)
                                         : fmt::format("no more {} is allowed than {}, which is unlikely to be enough",
                                                       name, format_amount(*resource, candidates.back().covers)));
    decision.reach = candidates.empty() ? 0 : (1 - candidates.back().fails) / shortfall.curable();
    return decision;
}

} // namespace sfit
