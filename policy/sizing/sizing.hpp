#pragma once

#include "policy/base/units.hpp"
#include "policy/forecast/cpu_use.hpp"
#include "policy/forecast/outcome.hpp"
#include "policy/sizing/simple_forecasts.hpp"

namespace sfit {

enum class Mode { advise, protect, fit };
std::string_view name_of(Mode mode);
std::optional<Mode> mode_named(std::string_view name);

struct SizingRules {
    Mode mode = Mode::protect;
    double kill_budget = 0.01;
    double max_boost = 64; ///< over the user's request
    PerResource<Bounds> bounds = unbounded;
    int cuts_in_flight = 0; ///< of this job's family: submitted with a cut and not yet ended
};

enum class Rationale {
    left_alone,
    no_history,
    fits,
    outgrew, ///< this very job has needed more than it requests
    at_risk, ///< the forecast says that it may
    at_ceiling,
    by_design, ///< raising has not stopped it from running to its limit
    oversized,
    too_many_cuts,
};

struct Choice {
    double limit = 0;   ///< what to submit
    double advised = 0; ///< what fit mode would submit
    Rationale rationale = Rationale::left_alone;
    std::optional<Forecast> forecast;
    Expert expert = Expert::network;    ///< whose forecast it is
    const PastJob* proven_by = nullptr; ///< the job that outgrew the request
};

/// What the competing models said of a job, kept until it ends so that they can be scored.
struct Predictions {
    OutcomeForecast outcome;
    PerResource<ExpertLimits> expert_limits;
};

struct Sizing {
    PerResource<Choice> choices;
    Resources limits;
    bool cut = false;
    Predictions predictions;
    std::optional<CpuForecast> cpu_use;
    int family_jobs = 0; ///< how many jobs of its family the forecasts rest on
};

/// The result points into `history`.
Sizing size_job(const Model& model, const History& history, const Job& job, const SizingRules& rules);

/// Scores the models on the first attempt of the job that `predictions` was made for.
void score_predictions(History& history, const Predictions& predictions, const Run& run);

} // namespace sfit
