#include "policy/forecast/outcome.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sfit {
namespace {

constexpr double loss_memory = 500;
constexpr Chances usual_chances{0.75F, 0.02F, 0.08F, 0.15F};

float base_rate(const ModelScores& record, size_t kind) {
    const float total = std::accumulate(record.outcome_counts.begin(), record.outcome_counts.end(), 0.0F);
    return (record.outcome_counts.at(kind) + 2 * usual_chances.at(kind)) / (total + 2);
}

Chances naive_bayes(const ModelScores& record, const OutcomeFeatures& features) {
    // The features are far from independent, and at full weight they make it overconfident.
    constexpr float tempering = 0.5F;
    Chances logits{};
    for (size_t kind = 0; kind < outcome_count; ++kind) {
        float likelihood = 1;
        for (size_t feature = 0; feature < bayes_features; ++feature)
            likelihood *= (record.category_counts.at(feature).at(features.categories.at(feature)).at(kind) + 0.5F) /
                          (record.outcome_counts.at(kind) + 0.5F * bayes_values);
        logits.at(kind) = std::log(base_rate(record, kind)) + tempering * std::log(likelihood);
    }
    return softmax(logits);
}

/// Its weights decay toward zero, where it agrees with the classifier.
Chances regression(const ModelScores& record, const OutcomeFeatures& features, Chances logits) {
    for (size_t kind = 0; kind < outcome_count; ++kind)
        logits.at(kind) += std::inner_product(features.regressors.begin(), features.regressors.end(),
                                              record.regression.at(kind).begin(), 0.0F);
    return softmax(logits);
}

Chances need_tail(const ModelScores& record, PerResource<double> beyond_request) {
    const float other = base_rate(record, static_cast<size_t>(JobOutcome::other_failure));
    const auto memory = static_cast<float>(beyond_request.memory) * (1 - other);
    const auto time = static_cast<float>(beyond_request.time) * (1 - other - memory);
    return {1 - other - memory - time, memory, time, other};
}

/// Each model's weight in the forecast, by its recent log loss.
std::array<float, outcome_model_count> weights_of(const ModelScores& record) {
    std::array<float, outcome_model_count> weights{0.42F, 0.11F, 0.42F, 0.05F};
    float total = 0;
    for (size_t outcome_model = 0; outcome_model < outcome_model_count; ++outcome_model) {
        // A lead counts by the root of the jobs behind it, since a burst of like jobs shows one thing many times.
        const FadingMean& loss = record.log_loss.at(outcome_model);
        const double evidence = 0.3 * std::sqrt(std::min(loss.count, loss_memory));
        total += weights.at(outcome_model) *=
            static_cast<float>(std::exp(evidence * (record.log_loss[0].value - loss.value)));
    }
    for (float& weight : weights) weight /= total;
    return weights;
}

} // namespace

std::string_view name_of(JobOutcome outcome) {
    return std::array{"completes", "out_of_memory", "timeout", "other_failure"}.at(static_cast<size_t>(outcome));
}

std::string_view name_of(OutcomeModel outcome_model) {
    return std::array{"classifier", "naive_bayes", "regression", "need_tail"}.at(static_cast<size_t>(outcome_model));
}

Chances softmax(const Chances& logits) {
    const float largest = *std::ranges::max_element(logits);
    Chances chances{};
    float total = 0;
    for (size_t kind = 0; kind < outcome_count; ++kind) total += chances.at(kind) = std::exp(logits.at(kind) - largest);
    for (float& chance : chances) chance /= total;
    return chances;
}

void OutcomeForecast::set_risks(PerResource<double> risks) {
    const auto memory = static_cast<float>(risks.memory);
    const float time = std::min(static_cast<float>(risks.time), 1 - memory);
    const float other = (*this)[JobOutcome::other_failure];
    const float fails = (1 - memory - time) * other / (other + (*this)[JobOutcome::completes] + 1e-9F);
    chances = {1 - memory - time - fails, memory, time, fails};
}

OutcomeForecast forecast_outcome(const Network& classifier, const ModelScores& record, const OutcomeFeatures& features,
                                 PerResource<double> beyond_request) {
    Chances logits{};
    std::copy_n(classifier.evaluate(features.inputs).begin(), outcome_count, logits.begin());
    OutcomeForecast forecast{.by_model = {softmax(logits), naive_bayes(record, features),
                                          regression(record, features, logits), need_tail(record, beyond_request)},
                             .regressors = features.regressors,
                             .categories = features.categories};
    const auto weights = weights_of(record);
    for (size_t outcome_model = 0; outcome_model < outcome_model_count; ++outcome_model)
        for (size_t kind = 0; kind < outcome_count; ++kind)
            forecast.chances.at(kind) += weights.at(outcome_model) * forecast.by_model.at(outcome_model).at(kind);
    forecast.answered_by = static_cast<OutcomeModel>(std::ranges::max_element(weights) - weights.begin());
    return forecast;
}

void learn_outcome(ModelScores& record, const OutcomeForecast& forecast, JobOutcome outcome) {
    constexpr float learning_rate = 0.01F;
    constexpr float ridge = 0.003F;
    constexpr float count_fading = 0.998F;
    const auto happened = static_cast<size_t>(outcome);
    for (size_t outcome_model = 0; outcome_model < outcome_model_count; ++outcome_model)
        record.log_loss.at(outcome_model)
            .add(-std::log(forecast.by_model.at(outcome_model).at(happened) + 1e-4), loss_memory);

    // In a burst many forecasts come from the same weights, so the step is taken from today's weights.
    Chances logits{};
    for (size_t kind = 0; kind < outcome_count; ++kind)
        logits.at(kind) = std::log(forecast.by_model[0].at(kind) + 1e-9F);
    const Chances chances = regression(record, {.regressors = forecast.regressors}, logits);
    for (size_t kind = 0; kind < outcome_count; ++kind) {
        const float error = (kind == happened ? 1.0F : 0.0F) - chances.at(kind);
        for (size_t i = 0; i < regression_inputs; ++i) {
            float& weight = record.regression.at(kind).at(i);
            weight += learning_rate * error * forecast.regressors.at(i) - ridge * weight;
        }
    }

    const auto fade = [](Chances& counts) {
        for (float& count : counts) count = count < 1e-6F ? 0 : count * count_fading;
    };
    fade(record.outcome_counts);
    record.outcome_counts.at(happened) += 1;
    for (size_t feature = 0; feature < bayes_features; ++feature) {
        for (Chances& counts : record.category_counts.at(feature)) fade(counts);
        record.category_counts.at(feature).at(forecast.categories.at(feature)).at(happened) += 1;
    }
}

} // namespace sfit
