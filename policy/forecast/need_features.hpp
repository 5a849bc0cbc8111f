#pragma once

#include "policy/history/history.hpp"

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

} // namespace sfit
