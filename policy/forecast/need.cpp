#include "policy/forecast/need.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>

namespace sfit {
namespace {

float width_from(float output) { return narrowest_width + std::exp(std::clamp(output - 1.5F, -8.0F, 1.0F)); }

} // namespace

Mixture mixture_of(std::span<const Anchor> anchors, std::span<const float> pair_output,
                   std::span<const float> prior_output) {
    std::vector<Mixture::Component> components;
    components.reserve(anchors.size() + prior_components);
    for (size_t i = 0; i < anchors.size(); ++i) {
        const auto output = pair_output.subspan(i * pair_outputs);
        const float absolute = 1 / (1 + std::exp(-output[3]));
        const float centre = std::lerp(anchors[i].share, anchors[i].absolute, absolute) + output[1];
        components.push_back({output[0], centre, width_from(output[2])});
    }
    for (size_t i = 0; i < prior_components; ++i) {
        const auto output = prior_output.subspan(i * 3);
        // Starting apart keeps the components from learning the same thing.
        components.push_back({output[0], output[1] + 0.5F - 1.5F * static_cast<float>(i), width_from(output[2])});
    }

    const float largest = std::ranges::max(components, {}, &Mixture::Component::weight).weight;
    float total = 0;
    for (auto& component : components) total += component.weight = std::exp(component.weight - largest);
    for (auto& component : components) component.weight /= total;
    return Mixture(std::move(components));
}

Mixture mixture_of(const Model& model, const NeedFeatures& features) {
    return mixture_of(features.anchors, model.pair.evaluate(features.pairs), model.prior.evaluate(features.summary));
}

double Forecast::chance_above(double amount) const {
    const double chance = mixture.chance_above(std::log(amount / request));
    return amount < request ? std::min(chance, mixture.chance_above(0) + most_chance_above(amount)) : chance;
}

double Forecast::most_chance_above(double amount) const {
    // Of n + 1 like runs, each is as likely as any other to be the largest. The tail beyond that is a heavy one.
    return peaks.runs > 0 && amount >= peaks.largest ? std::pow(peaks.largest / amount, 2) / (peaks.runs + 1) : 1;
}

double Forecast::quantile(double probability) const {
    const double amount = request * std::exp(mixture.quantile(probability));
    const double left = 1 - probability - mixture.chance_above(0);
    if (peaks.runs == 0 || left <= 0) return amount;
    return std::min(amount, peaks.largest * std::sqrt(std::max(most_chance_above(peaks.largest) / left, 1.0)));
}

bool Forecast::rests_on_upper_bounds(Resource resource) const {
    double balance = 0;
    for (size_t i = 0; i < anchors.size(); ++i) {
        const Evidence& need = anchors[i].past->observed[resource].need;
        balance += weights[i] * (need.is_wide() && !need.killed ? 1.0 : -1.0);
    }
    return balance > 0;
}

void Forecast::spread_over_tasks(Resource resource) {
    auto components = mixture.components();
    for (size_t i = 0; i < anchors.size(); ++i) {
        const auto& tasks = anchors[i].past->observed[resource].tasks;
        const float count = std::accumulate(tasks.begin(), tasks.end(), 0.0F);
        size_t worst = tasks.size();
        while (worst > 0 && tasks[--worst] == 0) {
        }
        const Mixture::Component whole = components[i];
        for (size_t band = 0; band < worst; ++band) {
            if (tasks[band] == 0) continue;
            const float weight = whole.weight * static_cast<float>(tasks[band]) / count;
            // The band's middle, moved as the network has moved the worst task's need.
            const float below_worst =
                band_end(band) - std::numbers::ln2_v<float> / 4 -
                log_of(anchors[i].past->observed[resource].need.amount() / anchors[i].past->job.request[resource]);
            components.push_back({weight, whole.centre + std::min(below_worst, 0.0F), whole.width});
            components[i].weight -= weight;
        }
    }
    mixture = Mixture(std::move(components));
}

void Forecast::set_risk(double chance) {
    const double own = chance_above(request);
    if (chance == own) return;
    const auto moved = static_cast<float>(chance > own ? (chance - own) / (1 - own) : 1 - chance / own);
    auto components = mixture.components();
    for (auto& component : components) component.weight *= 1 - moved;
    const double centre = chance > own ? std::numbers::ln2 : std::min(-std::numbers::ln2, mixture.quantile(0.5));
    components.push_back({moved, static_cast<float>(centre), 0.05F});
    mixture = Mixture(std::move(components));
}

std::vector<Forecast::Influence> Forecast::heaviest(size_t count) const {
    std::vector<Influence> influences;
    for (size_t i = 0; i < anchors.size(); ++i) influences.push_back({anchors[i].past, weights[i]});
    std::ranges::stable_sort(influences, std::greater{}, &Influence::weight);
    influences.resize(std::min(count, influences.size()));
    return influences;
}

Forecast forecast_need(const Model& model, const Job& job, Resource resource,
                       const std::vector<SimilarJob>& similar_jobs, const History& history) {
    NeedFeatures features = need_features(job, resource, similar_jobs, history);
    Mixture mixture = mixture_of(model, features);
    // A curve that is not a number would pass for no risk at all.
    for (const auto& [weight, centre, width] : mixture.components())
        if (!std::isfinite(weight + centre + width)) throw std::domain_error("the forecast is not a number");
    std::vector<float> weights;
    weights.reserve(features.anchors.size());
    for (size_t i = 0; i < features.anchors.size(); ++i) weights.push_back(mixture.components()[i].weight);
    return {job.request[resource], std::move(mixture), std::move(features.anchors), std::move(weights)};
}

std::optional<CpuForecast> forecast_cpu_use(const Job& job, const std::vector<SimilarJob>& similar_jobs) {
    constexpr size_t fewest_runs = 3;
    constexpr size_t most_runs = 10;
    std::vector<double> busy;
    for (const SimilarJob& similar : similar_jobs) {
        const PastJob& past = *similar.past;
        if (!similar.is_of_family() || past.busy_cores <= 0 || busy.size() == most_runs) continue;
        // A job that filled fewer cores than this one asks for may well fill these too.
        const bool was_full = past.job.cpus < job.cpus && past.busy_cores > 0.8 * past.job.cpus;
        busy.push_back(was_full ? past.busy_cores * job.cpus / past.job.cpus : past.busy_cores);
    }
    if (busy.size() < fewest_runs) return std::nullopt;
    std::ranges::sort(busy);
    CpuForecast forecast{.busy_cores = busy[busy.size() / 2]};
    if (const int enough = static_cast<int>(std::min(std::ceil(busy.back() * 1.1 - 0.15), 1e9));
        std::max(enough, 1) * 2 <= job.cpus) {
        forecast.advice = CpuForecast::Advice::idle_cores;
        forecast.suggested_cpus = std::max(enough, 1);
    } else if (forecast.busy_cores > 1.3 * job.cpus) {
        forecast.advice = CpuForecast::Advice::too_few_cores;
        forecast.suggested_cpus = static_cast<int>(std::min(std::ceil(forecast.busy_cores), 1e6));
    }
    return forecast;
}

} // namespace sfit
