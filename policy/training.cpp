#include "policy/training.hpp"

#include "policy/learner.hpp"
#include "policy/outcome.hpp"
#include "policy/text.hpp"
#include "policy/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <unordered_map>
#include <utility>

namespace sfit {
namespace {

/// The standard distributions differ between libraries, and a seed must give the same model.
double uniform(std::mt19937_64& random) { return std::ldexp(static_cast<double>(random() >> 11), -53); }

float rate_at(const Schedule& schedule, double done) {
    return static_cast<float>(schedule.learning_rate * (1 + std::cos(std::numbers::pi * done)) / 2);
}

/// A burst of like jobs shows much the same thing many times over, and a network would learn it by heart.
std::vector<double> novelty_of(const std::vector<Run>& runs, const std::function<bool(const Run&)>& teaches) {
    constexpr Seconds burst_gap = Minutes(30);
    std::unordered_map<std::uint64_t, std::pair<Instant, double>> bursts; // the last submission, and the count
    std::vector<double> novelty;
    for (const Run& run : runs) {
        novelty.push_back(0);
        if (run.attempt > 1 || !teaches(run)) continue;
        const Trace trace = trace_of(run.job);
        auto& [last, count] = bursts[fingerprint(run.user) ^ trace.family ^ trace.time_key ^ trace.size_key];
        count = run.job.submitted - std::exchange(last, run.job.submitted) < burst_gap ? count + 1 : 1;
        novelty.back() = std::min(1.0, 2 * std::pow(count, -0.75));
    }
    return novelty;
}

/// Visits a random choice of at most about `limit` of the runs that teach something.
void sample_timeline(const std::vector<Run>& runs, const std::function<bool(const Run&)>& teaches, size_t limit,
                     std::uint64_t seed, const std::function<void(const Run&, const History&)>& visit) {
    const auto novelty = novelty_of(runs, teaches);
    const double thinning =
        std::max(1.0, std::accumulate(novelty.begin(), novelty.end(), 0.0) / static_cast<double>(limit));
    std::mt19937_64 random(seed);
    size_t index = 0;
    walk_timeline(runs, [&](const Run& run, const History& history) {
        if (uniform(random) * thinning < novelty[index++]) visit(run, history);
    });
}

Chances classify(const Network& classifier, const OutcomeExample& example) {
    Chances logits{};
    std::copy_n(classifier.evaluate(example.inputs).begin(), outcome_count, logits.begin());
    return softmax(logits);
}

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
        return run.job.request[resource] > 0 && (kind == Evidence::Kind::measured || kind == Evidence::Kind::killed);
    };
    Examples examples;
    sample_timeline(runs, teaches, limit, seed, [&](const Run& run, const History& history) {
        const Evidence evidence = evidence_of(run, resource);
        Example example{need_features(run.job, resource, history.relatives(run.job), history.ledger()),
                        {static_cast<float>(std::log(evidence.amount / run.job.request[resource])),
                         evidence.kind == Evidence::Kind::killed}};
        for (Anchor& anchor : example.features.anchors) anchor.past = nullptr;
        examples.push_back(std::move(example));
    });
    return examples;
}

OutcomeExamples outcome_examples(const std::vector<Run>& runs, size_t limit, std::uint64_t seed) {
    OutcomeExamples examples;
    sample_timeline(
        runs, [](const Run& run) { return outcome_as_requested(run).has_value(); }, limit, seed,
        [&](const Run& run, const History& history) {
            examples.push_back(
                {outcome_features(run.job, history.relatives(run.job), history).inputs, *outcome_as_requested(run)});
        });
    return examples;
}

Model untrained_model(std::uint64_t seed) {
    return {random_network({pair_features, 32, 16, pair_outputs}, seed),
            random_network({summary_features, 32, 16, prior_outputs}, seed + 1),
            random_network({outcome_inputs, 48, 24, outcome_count}, seed + 2)};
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
        const float rate = rate_at(schedule, done);
        pair_learner.step(pairs.samples, pairs.gradients, rate, schedule.weight_decay);
        prior_learner.step(priors.samples, priors.gradients, rate, schedule.weight_decay);
        model.pair = pair_learner.network();
        model.prior = prior_learner.network();
        progress(done);
    }
    return model;
}

Network train(const Network& classifier, const std::vector<OutcomeExamples>& sets, const Schedule& schedule,
              const std::function<void(double)>& progress) {
    std::mt19937_64 random(schedule.seed);
    Learner learner(classifier);
    size_t drawn = 0;
    for (int step = 0; step < schedule.steps; ++step) {
        const Network network = learner.network();
        Batch batch;
        for (int i = 0; i < schedule.batch; ++i) {
            const OutcomeExamples& set = sets[drawn++ % sets.size()];
            const OutcomeExample& example = set[random() % set.size()];
            Chances gradient = classify(network, example);
            gradient.at(static_cast<size_t>(example.outcome)) -= 1;
            batch.add(example.inputs, gradient, 1.0F / static_cast<float>(schedule.batch), random);
        }
        const double done = static_cast<double>(step) / schedule.steps;
        learner.step(batch.samples, batch.gradients, rate_at(schedule, done), schedule.weight_decay);
        progress(done);
    }
    return learner.network();
}

double surprise(const Model& model, const Example& example) {
    const NeedFeatures& features = example.features;
    return surprise(
        mixture_of(features.anchors, model.pair.evaluate(features.pairs), model.prior.evaluate(features.summary)),
        example.observation);
}

double surprise(const Model& model, const OutcomeExample& example) {
    return -std::log(classify(model.classifier, example).at(static_cast<size_t>(example.outcome)) + 1e-9);
}

} // namespace sfit
