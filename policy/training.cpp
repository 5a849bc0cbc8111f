#include "policy/training.hpp"

#include "policy/learner.hpp"
#include "policy/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace sfit {
namespace {

/// The standard distributions differ between libraries, and a seed must give the same model.
double uniform(std::mt19937_64& random) { return std::ldexp(static_cast<double>(random() >> 11), -53); }

/// The samples and output gradients of one step for one network.
struct Batch {
    std::vector<float> samples;
    std::vector<float> gradients;

    /// Most relatives have almost no gradient. Those are kept only now and then and scaled up to
    /// match, which leaves the expected step as it was and saves most of the back-propagation.
    void add(std::span<const float> sample, std::span<const float> gradient, float scale, std::mt19937_64& random) {
        constexpr float always_kept = 0.05F;
        constexpr float clip = 10;
        float size = 0;
        for (const float value : gradient) size += std::abs(value);
        const float keep = std::min(1.0F, size / always_kept);
        if (uniform(random) >= keep) return;
        samples.insert(samples.end(), sample.begin(), sample.end());
        for (const float value : gradient) gradients.push_back(std::clamp(value, -clip, clip) * scale / keep);
    }
};

} // namespace

Examples need_examples(const std::vector<Run>& runs, Resource resource, size_t limit, std::uint64_t seed) {
    const auto teaches = [&](const Run& run) {
        const auto kind = evidence_of(run, resource).kind;
        return run.attempt == 1 && run.job.request[resource] > 0 &&
               (kind == Evidence::Kind::measured || kind == Evidence::Kind::killed);
    };
    const auto candidates = static_cast<double>(std::count_if(runs.begin(), runs.end(), teaches));
    std::mt19937_64 random(seed);
    Examples examples;
    walk_timeline(runs, [&](const Run& run, const History& history) {
        if (!teaches(run) || uniform(random) * candidates >= static_cast<double>(limit)) return;
        const Evidence evidence = evidence_of(run, resource);
        Example example{need_features(run.job, resource, history.relatives(run.job), history.ledger()),
                        {static_cast<float>(std::log(evidence.amount / run.job.request[resource])),
                         evidence.kind == Evidence::Kind::killed}};
        for (Anchor& anchor : example.features.anchors) anchor.past = nullptr;
        examples.push_back(std::move(example));
    });
    return examples;
}

Model untrained_model(std::uint64_t seed) {
    return {random_network({pair_features, 32, 16, pair_outputs}, seed),
            random_network({summary_features, 32, 16, prior_outputs}, seed + 1)};
}

Model train(const Model& start, const std::vector<Examples>& sets, const Schedule& schedule,
            const std::function<void(double)>& progress) {
    std::mt19937_64 random(schedule.seed);
    Learner pair_learner(start.pair);
    Learner prior_learner(start.prior);
    Model model = start;
    const float scale = 1.0F / static_cast<float>(schedule.batch);
    size_t drawn = 0;
    for (int step = 0; step < schedule.steps; ++step) {
        Batch pairs;
        Batch priors;
        for (int i = 0; i < schedule.batch; ++i) {
            const Examples& set = sets[drawn++ % sets.size()];
            const auto& [features, observation] = set[random() % set.size()];
            const auto gradients = output_gradients(features.anchors, model.pair.evaluate(features.pairs),
                                                    model.prior.evaluate(features.summary), observation);
            for (size_t j = 0; j < features.anchors.size(); ++j)
                pairs.add(std::span(features.pairs).subspan(j * pair_features, pair_features),
                          std::span(gradients.pair).subspan(j * pair_outputs, pair_outputs), scale, random);
            priors.add(features.summary, gradients.prior, scale, random);
        }
        const double done = static_cast<double>(step) / schedule.steps;
        const auto rate = static_cast<float>(schedule.learning_rate * (1 + std::cos(std::numbers::pi * done)) / 2);
        pair_learner.step(pairs.samples, pairs.gradients, rate);
        prior_learner.step(priors.samples, priors.gradients, rate);
        model = {pair_learner.network(), prior_learner.network()};
        progress(done);
    }
    return model;
}

double mean_surprise(const Model& model, const Examples& examples) {
    double total = 0;
    for (const auto& [features, observation] : examples)
        total += surprise(
            mixture_of(features.anchors, model.pair.evaluate(features.pairs), model.prior.evaluate(features.summary)),
            observation);
    return total / static_cast<double>(std::max<size_t>(examples.size(), 1));
}

} // namespace sfit
