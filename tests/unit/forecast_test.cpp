#include "policy/replay/scoring.hpp"
#include "policy/replay/timeline.hpp"
#include "policy/training/fine_tuning.hpp"
#include "tests/unit/support.hpp"

#include <random>

namespace sfit::test {
namespace {

/// Two users who overlap in time, with some failures.
std::vector<Run> invented_log(int count) {
    std::mt19937 random(1);
    std::vector<Run> runs;
    for (int i = 0; i < count; ++i) {
        const Instant submitted(Seconds(1'000'000 + 1000 * i));
        const Seconds elapsed(random() % 40 == 0 ? 30000 : 600 + random() % 600);
        const Resources request{Minutes(600), {8000}};
        runs.push_back({.id = std::to_string(i),
                        .user = i % 2 == 0 ? "a" : "b",
                        .job = {.identity = {"job"}, .request = request, .submitted = submitted},
                        .granted = request,
                        .elapsed = elapsed,
                        .peak = {{500}, {500}},
                        .started = submitted + Seconds(200),
                        .ended = submitted + Seconds(200) + elapsed,
                        .ending = random() % 10 == 0 ? Ending::failed : Ending::completed});
    }
    return runs;
}

std::vector<Decisions> replayed(const std::vector<Run>& runs, size_t threads = 1) {
    return replay(
        shipped_model(), runs, {.mode = Mode::fit, .retry = true}, [](double /*done*/) {}, threads);
}

} // namespace

TEST_CASE("a replay decides the same on any number of threads") {
    auto runs = invented_log(300);
    for (size_t i = 0; i < runs.size(); i += 5) runs[i].user = "c";
    const auto alone = replayed(runs);
    const size_t threads = GENERATE(0U, 2U, 8U);
    const auto shared = replayed(runs, threads);
    REQUIRE(shared.size() == runs.size());
    for (size_t i = 0; i < runs.size(); ++i)
        REQUIRE((shared[i].attempts == alone[i].attempts && shared[i].chances == alone[i].chances));
    CHECK(replayed({}, threads).empty());
}

TEST_CASE("no decision in a replay changes with what had not yet ended") {
    auto runs = invented_log(400);
    const auto before = replayed(runs);
    const Instant moment = runs[250].job.submitted;
    for (Run& run : runs) {
        if (run.started < moment) continue;
        run.elapsed /= 7;
        run.ending = run.ending == Ending::failed ? Ending::completed : Ending::failed;
    }
    const auto after = replayed(runs);
    for (size_t i = 0; i <= 250; ++i)
        REQUIRE((before[i].attempts[0] == after[i].attempts[0] && before[i].chances == after[i].chances));
    CHECK(before.back().chances != after.back().chances);
    CHECK(*score_limits(invented_log(400), before).slack_removed.memory > 0.3);
}

TEST_CASE("a score charges killed attempts, as worked out by hand") {
    auto runs = invented_log(2);
    for (Run& run : runs) {
        run.elapsed = Minutes(100);
        run.peak = {{500}, {500}};
        run.ending = Ending::completed;
    }
    const Resources own = runs[0].job.request;
    const Score score = score_limits(runs, {{{{Minutes(150), own.memory}}}, {{{Minutes(50), own.memory}, own}}});
    CHECK(score.new_kills == 0.5);
    CHECK(score.lost_work == 0.25);
    CHECK(score.slack_removed.time == Approx((1200.0 - 800) / (1200 - 200)));
}

TEST_CASE("a ten times larger input raises the forecast") {
    RepeatedJob repeated;
    repeated.job.identity.input_bytes = 1e9;
    repeated.complete(6, {Minutes(20), {2000}});
    const double before = repeated.size().choices.memory.forecast->quantile(0.5);
    repeated.job.identity.input_bytes = 1e10;
    CHECK(repeated.size().choices.memory.forecast->quantile(0.5) > 5 * before);
    CHECK(repeated.size().limits.memory.count >= 20000);
}

TEST_CASE("names built alike are closer than names that only share letters") {
    CHECK(shape_of("Map_lane7.R1").elements == 3);
    CHECK(shape_of("Map_lane7").clusters == shape_of("map-lanes12").clusters);
    CHECK(name_likeness("map_liver_R1", "map_brain_R2") > name_likeness("map_liver_R1", "mapliverstats"));
}

TEST_CASE("a run of failures raises the forecast of another, for that application") {
    RepeatedJob repeated;
    repeated.complete(10, {Minutes(20), {500}});
    const auto failure = [&] { return repeated.size().predictions.outcome[JobOutcome::other_failure]; };
    CHECK(failure() < 0.2);
    const Identity sound = std::exchange(repeated.job.identity, {"broken", 7, 8, 9});
    for (int i = 0; i < 6; ++i) repeated.run({Seconds(5), {10}}, Ending::failed);
    const float broken = failure();
    repeated.job.identity = sound;
    CHECK(broken > 0.4);
    CHECK(failure() < broken - 0.2);
}

TEST_CASE("the outcome model with the best recent loss weighs most") {
    RepeatedJob repeated;
    repeated.complete(3, {Minutes(20), {500}});
    OutcomeForecast forecast = repeated.size().predictions.outcome;
    CHECK(forecast.answered_by == OutcomeModel::classifier);
    forecast.by_model.fill({0.1F, 0.3F, 0.3F, 0.3F});
    forecast.by_model.at(static_cast<size_t>(OutcomeModel::naive_bayes)) = {0.97F, 0.01F, 0.01F, 0.01F};
    for (int i = 0; i < 50; ++i) learn_outcome(repeated.history.model_scores(), forecast, JobOutcome::completes);
    forecast = repeated.size().predictions.outcome;
    CHECK(forecast.answered_by == OutcomeModel::naive_bayes);
    const Chances& leader = forecast.by_model.at(static_cast<size_t>(OutcomeModel::naive_bayes));
    CHECK(forecast[JobOutcome::completes] == Approx(leader[0]).margin(0.02));
}

TEST_CASE("a simple expert takes over where its limits have cost less") {
    RepeatedJob repeated;
    repeated.complete(6, {Minutes(20), {500}});
    CHECK(repeated.size().choices.memory.expert == Expert::network);
    for (int i = 0; i < 300; ++i)
        score_experts(repeated.history.model_scores(), Resource::memory,
                      {{400, 7000, 700, 7000}, {.cut_kill = 5}, 8000, 1},
                      {.lower = 500, .upper = 500, .measured = true});
    CHECK(repeated.size().choices.memory.expert == Expert::largest_share);
}

TEST_CASE("kills grow dearer while a user is over the budget") {
    const Job job = RepeatedJob().job;
    const auto price = [&](double kills) {
        return prices_for(job, Resource::time, {.jobs = 1000, .kills = kills}, 0.01, 0).cut_kill;
    };
    CHECK(price(50) > 2 * price(5));
}

TEST_CASE("lost work grows dear before the budget is spent, and sooner after several losses than after one") {
    const Job job = RepeatedJob().job;
    const auto price = [&](double lost_share, double kills) {
        const UserStats user_stats{.jobs = 1000, .kills = kills, .work = 1e8, .lost_work = lost_share * 1e8};
        return prices_for(job, Resource::time, user_stats, 0.01, 0).lost_work;
    };
    CHECK(price(0.003, 5) == price(0, 0));
    CHECK(price(0.009, 5) > 50 * price(0, 0));
    CHECK(price(0.007, 5) > 5 * price(0.007, 1));
    CHECK(price(1000, 5) == price(0.02, 5));
}

TEST_CASE("a cut is dearer in a burst, and for jobs that dwarf their owner's past work") {
    const Job job = RepeatedJob().job;
    const auto prices = [&](double work, int cuts_in_flight) {
        return prices_for(job, Resource::time, {.jobs = 100, .work = work}, 0.01, cuts_in_flight);
    };
    CHECK(prices(1e7, 5).cut_kill > prices(1e7, 0).cut_kill);
    CHECK(prices(1e4, 0).large_loss > 100 * prices(1e7, 0).large_loss);
    CHECK(prices(1e5, 5).cost(0.5, 0.1, 0.1) > prices(1e7, 5).cost(0.5, 0.1, 0.1) + 0.1);
}

TEST_CASE("a simple expert leaves more to the network for a request that the family has not run with") {
    RepeatedJob repeated;
    repeated.complete(6, {Minutes(20), {500}});
    const Mixture runs_long({{1, 0, 0.02F}});
    const auto risk_at_half = [&] {
        return expert_forecast(Expert::largest_use, repeated.job, Resource::time,
                               repeated.history.similar_jobs(repeated.job), runs_long)
            .value()
            .chance_above(repeated.job.request[Resource::time] / 2);
    };
    CHECK(risk_at_half() < 0.25);
    repeated.job.cpus *= 4;
    CHECK(risk_at_half() > 0.45);
}

TEST_CASE("cores that will idle, or be too few, draw advice") {
    const auto advice = [](int cpus, double busy) {
        RepeatedJob repeated;
        repeated.job.cpus = cpus;
        for (int i = 0; i < 3; ++i)
            repeated.history.add({.id = std::to_string(i),
                                  .job = repeated.job,
                                  .elapsed = Seconds(1000),
                                  .cpu_time = Seconds(static_cast<int>(1000 * busy)),
                                  .ending = Ending::completed});
        return repeated.size().cpu_use.value().suggested_cpus;
    };
    CHECK(advice(16, 1) == 1);
    CHECK(advice(16, 15) == 0);
    CHECK(advice(2, 7.5) == 8);
}

TEST_CASE("a refined model is kept only if it wins on later jobs") {
    const auto runs = invented_log(400);
    const auto quietly = [](double /*done*/) {};
    const FineTuning first = fine_tune(shipped_model(), shipped_model(), runs, quietly);
    CHECK((first.need.won && first.need.loss_after < first.need.loss_before));
    const FineTuning again = fine_tune(shipped_model(), first.model, runs, quietly);
    CHECK((!again.need.won && model_text(again.model) == model_text(first.model)));
    CHECK(fine_tune(shipped_model(), shipped_model(), invented_log(50), quietly).need.held_back == 0);
}

} // namespace sfit::test
