#include "policy/learner.hpp"
#include "policy/timeline.hpp"
#include "policy/training.hpp"
#include "tests/unit/support.hpp"

#include <random>

namespace sfit::test {
namespace {

std::vector<float> noise(size_t count, unsigned seed) {
    std::mt19937 random(seed);
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(random);
    return values;
}

} // namespace

TEST_CASE("Eigen and tiny-dnn agree on the shipped network") {
    const Network& network = shipped_model().pair;
    const auto samples = noise(size_t{5} * pair_features, 1);
    const auto outputs = network.evaluate(samples);
    Learner learner(network);
    for (size_t i = 0; i < 5; ++i) {
        const auto sample = std::span(samples).subspan(i * pair_features, pair_features);
        const auto theirs = learner.predict({sample.begin(), sample.end()});
        for (size_t j = 0; j < pair_outputs; ++j)
            CHECK(outputs[i * pair_outputs + j] == Approx(theirs[j]).margin(1e-3));
    }
}

TEST_CASE("the likelihood's gradients match finite differences") {
    const Observation observation{-0.6F, GENERATE(false, true)};
    const std::vector<Anchor> anchors{{-0.5F, -1.0F, nullptr}, {0.2F, -0.7F, nullptr}};
    auto pair = noise(size_t{2} * pair_outputs, 2);
    auto prior = noise(prior_outputs, 3);
    const auto gradients = output_gradients(anchors, pair, prior, observation);
    for (const auto& [outputs, expected] : {std::pair(&pair, &gradients.pair), std::pair(&prior, &gradients.prior)}) {
        for (size_t i = 0; i < outputs->size(); ++i) {
            (*outputs)[i] += 0.01F;
            const double above = surprise(mixture_of(anchors, pair, prior), observation);
            (*outputs)[i] -= 0.02F;
            const double below = surprise(mixture_of(anchors, pair, prior), observation);
            (*outputs)[i] += 0.01F;
            CHECK((*expected)[i] == Approx((above - below) / 0.02).margin(2e-3));
        }
    }
}

TEST_CASE("a mixture's fast grid agrees with its exact tail") {
    const Mixture mixture({{0.5F, -1, 0.015F}, {0.3F, 0.4F, 0.3F}, {0.2F, -9, 2}});
    const auto chances = mixture.chances_above(-3, 0.11, 60);
    for (size_t i = 0; i < 60; ++i)
        CHECK(chances[i] == Approx(mixture.chance_above(-3 + 0.11 * static_cast<double>(i))).margin(1e-5));
    CHECK(mixture.chance_above(mixture.quantile(0.9)) == Approx(0.1).margin(1e-3));
}

TEST_CASE("training lowers the loss, and a seed gives the same model") {
    Habit habit;
    std::vector<Run> runs;
    runs.reserve(120);
    for (int i = 0; i < 120; ++i) runs.push_back(habit.run({Seconds(1000 + 500 * (i / 30)), {100}}));
    const std::vector<Examples> sets{need_examples(runs, Resource::time, 1000, 1)};
    const auto trained = [&] {
        return train(untrained_model(1), sets, {.steps = 100, .batch = 16}, [](double /*done*/) {});
    };
    CHECK(mean_surprise(trained(), sets[0]) < mean_surprise(untrained_model(1), sets[0]) - 1);
    CHECK(model_text(trained()) == model_text(trained()));
}

TEST_CASE("an example sees only the runs that had ended when its job was submitted") {
    const auto run = [](int submitted, int ended) {
        return Run{.id = "1", .job = {.submitted = Instant(Seconds(submitted))}, .ended = Instant(Seconds(ended))};
    };
    std::vector<size_t> known;
    walk_timeline({run(0, 100), run(10, 20), run(20, 30), run(50, 60), run(101, 102)},
                  [&](const Run& /*run*/, const History& history) { known.push_back(history.jobs().size()); });
    CHECK(known == std::vector<size_t>{0, 0, 0, 2, 4});
}

TEST_CASE("a damaged model is refused") {
    std::string text = model_text(shipped_model());
    CHECK_THROWS_WITH(parse_model(text.substr(0, 500)), Contains("not a model"));
    CHECK_THROWS_WITH(parse_model(text.replace(text.find("\"inputs\":"), 9, "\"inputs\":1")), Contains("wrong shape"));
}

} // namespace sfit::test
