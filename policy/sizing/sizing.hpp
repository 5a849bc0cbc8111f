#pragma once

#include "policy/base/units.hpp"
#include "policy/forecast/need.hpp"
#include "policy/forecast/outcome.hpp"
#include "policy/history/history.hpp"
#include "policy/history/to_limit.hpp"

namespace sfit {

enum class Mode { advise, protect, fit };
std::string_view name_of(Mode mode);
std::optional<Mode> mode_named(std::string_view name);

/// What raises of time hold of the budget until their jobs have ended.
struct Stake {
    double core_seconds = 0; ///< the most that they can lose, beyond any limit that completed runs have shown
    int shown = 0;           ///< the jobs of one family that have such a limit

    bool operator==(const Stake&) const = default;
    explicit operator bool() const { return *this != Stake{}; }
    Stake operator+(const Stake& other) const { return {core_seconds + other.core_seconds, shown + other.shown}; }
    Stake operator-(const Stake& other) const { return {core_seconds - other.core_seconds, shown - other.shown}; }
};

struct SizingRules {
    Mode mode = Mode::protect;
    double kill_budget = 0.01;
    double max_boost = 64; ///< over the user's request
    PerResource<Bounds> bounds = unbounded;
    int cuts_in_flight = 0; ///< of this job's family: submitted with a cut and not yet ended
    bool watched = false;   ///< so that a kill is followed by a retry
    double raise_budget = 0.05;
    Stake in_flight;         ///< of the user's other raises
    Seconds longest{0};      ///< the longest limit that the site allows, if that is known
    bool has_classes = true; ///< the tasks of an array can be given different limits
};

enum class Rationale {
    left_alone,
    no_history,
    fits,
    outgrew, ///< this very job has needed more than it requests
    at_risk, ///< the forecast says that it may
    at_ceiling,
    over_budget, ///< more time might help, but raise_budget has no room for it
    to_limit,    ///< it uses whatever time it gets
    oversized,
    too_many_cuts,
};

struct Choice {
    double limit = 0;   ///< what to submit
    double advised = 0; ///< what fit mode would submit
    double wanted = 0;  ///< the same, before the budgets and the site's ceiling
    Rationale rationale = Rationale::left_alone;
    std::optional<Forecast> forecast;
    const PastJob* proven_by = nullptr; ///< the job that outgrew the request
    std::string parameter;              ///< that its family's need follows
    size_t group = 0;                   ///< of an array's tasks, that it was made for
    int tasks = 1;                      ///< that it is for
};

struct Sizing {
    PerResource<Choice> choices; ///< of an array, for the tasks that need most
    Resources limits;
    std::vector<Resources> task_limits; ///< for each of the job's groups; a few classes in all
    bool cut = false;
    Stake stake;
    ToLimit to_limit = ToLimit::no;
    OutcomeForecast outcome; ///< its chances of running out are those of the forecasts in `choices`
    std::optional<CpuForecast> cpu_use;
    int family_jobs = 0; ///< how many jobs of its family the forecasts rest on
};

/// The result points into `history`.
Sizing size_job(const Model& model, const History& history, const Job& job, const SizingRules& rules);
/// What size_job() does with an array whose tasks differ.
Sizing size_tasks(const Model& model, const History& history, const Job& array, const SizingRules& rules);

struct LateRaise {
    std::vector<Resources> limits;
    std::optional<Stake> stake; ///< in place of the one that it had, if its time is raised
};
/// For a watched job whose `array_size` tasks still wait with these limits, which are one for all or one for each
/// group: the higher ones that they should have, now that more of its family have ended.
LateRaise size_again(const Model& model, const History& history, Job job, SizingRules rules,
                     std::vector<Resources> limits, Instant now);

/// Scores the outcome models on the first attempt of the job that `forecast` was made for.
void score_outcome(History& history, const OutcomeForecast& forecast, const Run& run);

/// In units of the job's own reservation as the user requested it.
struct Prices {
    double kill = 0; ///< besides the rerun
    double work = 0; ///< if all of the requested time is lost
    /// The factors on those for a kill that the request would have spared, by the harm that cuts have done so far.
    double kill_by_cut = 1;
    double work_by_cut = 1;
    double stake = 0;    ///< of the room that a raise takes, for each multiple of the request
    double unstaked = 1; ///< the multiple of the request from which that counts
};

Prices prices_for(const Job& job, Resource resource, const UserStats& user_stats, double kill_budget);

/// The limit between `lowest` and `highest` with the least expected cost; the request itself is a candidate,
/// and for memory so is `lowest`.
double cheapest_limit(const Forecast& forecast, Resource resource, const Prices& prices, double lowest, double highest);

/// What a job's own family has proved outright. These rules bound the forecast, so that a change
/// always has a reason that its owner can check.
struct Guardrails {
    double proven_limit = 0; ///< above the request, if the job has outgrown it; else zero
    const PastJob* proven_by = nullptr;
    double shown_limit = 0;   ///< the same, by the runs alone that completed
    double highest_guess = 0; ///< how far the forecast may raise it
};

/// `watched` says that a task which is killed will be retried.
Guardrails guardrails_for(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs, bool watched);

/// The jobs to judge memory by, newest first. They are its namesakes, once enough of those have been measured for a
/// cut; and of those the ones that do not differ from it, if they are enough too and need clearly less. Once the probe
/// has measured enough of its family, they are that alone, since the peaks of other jobs may be page cache.
std::vector<SimilarJob> telling_of_memory(const History& history, const Job& job, std::vector<SimilarJob> similar_jobs);

/// Of the family's jobs among these. Run times count only from the last few, and so do limits that stand for a need.
Peaks peaks_of(Resource resource, const std::vector<SimilarJob>& similar_jobs);

/// How low a cut may go, beside so many others of its family; the request itself where the family has not earned one.
double floor_for(const Job& job, Resource resource, const Peaks& peaks, int other_cuts);

/// How many of the family's jobs may be in flight with a cut, if a kill would lose each of them these core-seconds.
int cuts_allowed(const History& history, const Job& job, Resource resource, double work_at_stake, double kill_budget);

} // namespace sfit
