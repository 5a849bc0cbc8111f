#pragma once

#include "policy/forecast/mixture.hpp"
#include "policy/forecast/network.hpp"
#include "policy/forecast/outcome.hpp"
#include "policy/history/history.hpp"

#include <span>
#include <vector>

namespace sfit {

constexpr int summary_features = 30;
constexpr int pair_features = 20 + summary_features;

/// Where a similar job's use would put this job's need, as log(need / request).
struct Anchor {
    float absolute; ///< if the job uses the same amount
    float share;    ///< if it uses the same share of its request
    const PastJob* past;
};

/// The networks' view of one job and one resource. Nothing in it names a site, a user or a date.
struct NeedFeatures {
    std::vector<float> summary; ///< summary_features
    std::vector<float> pairs;   ///< pair_features for each anchor
    std::vector<Anchor> anchors;
};

/// The job must have a request for the resource.
NeedFeatures need_features(const Job& job, Resource resource, const std::vector<SimilarJob>& similar_jobs,
                           const History& history);

/// What the features would be at another site, where the same jobs run on another scale.
struct Augmentation {
    float log_time = 0; ///< added to the log of every duration of a job
    float log_cpus = 0;
    bool swap_naming = false; ///< a job with a name has none, and the reverse
};
NeedFeatures augmented(NeedFeatures features, const Augmentation& augmentation);

constexpr int pair_outputs = 4;     ///< weight, shift, width, and absolute use against share
constexpr int prior_components = 4; ///< each with a weight, a centre and a width
constexpr int prior_outputs = 3 * prior_components;
constexpr float narrowest_width = 0.015F;

/// The trained weights. One pair of networks serves both time and memory.
struct Model {
    Network pair;       ///< makes a component of each similar job
    Network prior;      ///< makes components from the summary alone
    Network classifier; ///< of outcomes

    bool is_valid() const {
        return pair.has_shape(pair_features, pair_outputs) && prior.has_shape(summary_features, prior_outputs) &&
               classifier.has_shape(outcome_inputs, outcome_count);
    }
};

/// One component for each anchor, in order, and then the prior's.
Mixture mixture_of(std::span<const Anchor> anchors, std::span<const float> pair_output,
                   std::span<const float> prior_output);
Mixture mixture_of(const Model& model, const NeedFeatures& features);

/// The most that a family's jobs have needed.
struct Peaks {
    double largest = 0;
    double runs = 0;    ///< that were measured
    double repeats = 0; ///< among those
};

/// A job's need for one resource, in seconds or mebibytes.
struct Forecast {
    double request = 0;
    Mixture mixture;
    std::vector<Anchor> anchors;
    std::vector<float> weights; ///< of the anchors
    Peaks peaks;                ///< of memory, from more runs than the networks see

    double chance_above(double amount) const;
    /// The most chance that the peaks leave for a need between this amount and the request.
    double most_chance_above(double amount) const;
    double quantile(double probability) const;
    /// Whether most of the past jobs' weight is on upper bounds, so that the need and the risk may be far lower.
    bool rests_on_upper_bounds(Resource resource) const;

    /// Makes it the forecast for any one task. As it comes, it is for the task of an array that needs most.
    void spread_over_tasks(Resource resource);
    /// Moves weight to a need of twice the request, or of half or less, until this is the chance of exceeding the
    /// request.
    void set_risk(double chance);

    struct Influence {
        const PastJob* past;
        double weight;
    };
    /// The past jobs that weigh most, heaviest first.
    std::vector<Influence> heaviest(size_t count) const;
};

/// The job must have a request for the resource.
Forecast forecast_need(const Model& model, const Job& job, Resource resource,
                       const std::vector<SimilarJob>& similar_jobs, const History& history);

/// How many of its cores a job will keep busy, from its family's completed runs.
struct CpuForecast {
    enum class Advice { none, idle_cores, too_few_cores };

    double busy_cores = 0;
    Advice advice = Advice::none;
    int suggested_cpus = 0;
};

std::optional<CpuForecast> forecast_cpu_use(const Job& job, const std::vector<SimilarJob>& similar_jobs);

} // namespace sfit
