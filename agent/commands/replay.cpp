#include "policy/replay/replay.hpp"

#include "agent/commands/commands.hpp"
#include "agent/output/console.hpp"
#include "agent/output/table.hpp"

#include "agent/learning/data_files.hpp"
#include "agent/learning/run_sources.hpp"
#include "agent/output/json.hpp"
#include "common/os/system.hpp"
#include "policy/replay/scoring.hpp"
#include "policy/replay/timeline.hpp"

#include <algorithm>
#include <fstream>
#include <thread>

namespace sfit {
namespace {

std::vector<Run> runs_to_replay(const ReplayOptions& options, const Config& config) {
    std::vector<Run> runs = jobs_to_study(options.log, config, options.soft_limits);
    if (options.ignore_names)
        for (Run& run : runs) run.job.identity = {};
    runs = usable_runs(std::move(runs), options.soft_limits);
    if (runs.empty())
        throw Error("{} has no job that ran under a time limit", options.log.empty() ? "your history" : options.log);
    return runs;
}

void write_decisions(const std::string& path, const std::vector<Run>& runs, const std::vector<Decisions>& decisions) {
    std::ofstream file(path);
    file << "job_id,attempt,time_limit_s,mem_limit_mb,p_failed,p_timeout,p_oom\n";
    for (size_t i = 0; i < runs.size(); ++i) {
        const auto chance = [&](JobOutcome outcome) { return decisions[i].chances.at(static_cast<size_t>(outcome)); };
        int number = 0;
        for (const Resources& limits : decisions[i].attempts)
            file << fmt::format("{},{},{},{},{:.6g},{:.6g},{:.6g}\n", runs[i].id, ++number, limits.time.count(),
                                limits.memory ? fmt::format("{}", limits.memory.count) : "",
                                chance(JobOutcome::other_failure), chance(JobOutcome::timeout),
                                chance(JobOutcome::out_of_memory));
    }
    if (!file.flush()) throw Error("cannot write {}: {}", path, last_error());
}

Json score_json(const Score& score) {
    return {{"failures_prevented", or_null(score.failures_prevented)},
            {"new_kills", or_null(score.new_kills)},
            {"worst_user_kills", or_null(score.worst_user_kills)},
            {"lost_work", or_null(score.lost_work)},
            {"time_slack_removed", or_null(score.slack_removed.time)},
            {"memory_slack_removed", or_null(score.slack_removed.memory)},
            {"reserved_for_failures", or_null(score.reserved_for_failures)},
            {"unfinished", or_null(score.unfinished)},
            {"against_doubling",
             {{"time", or_null(score.reserved_against_doubling.time)},
              {"memory", or_null(score.reserved_against_doubling.memory)},
              {"lost", or_null(score.lost_against_doubling)},
              {"failed_retries", or_null(score.failed_retries_against_doubling)}}}};
}

Words score_row(std::string label, const Score& score) {
    Words row{std::move(label)};
    for (const Figure& figure : {score.failures_prevented, score.new_kills, score.lost_work, score.slack_removed.time,
                                 score.slack_removed.memory})
        row.push_back(figure ? fmt::format("{:.1f}%", 100 * *figure) : "-");
    return row;
}

std::string label_of(Baseline baseline) {
    return std::array{"mean of the last two", "90th percentile", "largest recent share", "as requested, doubling",
                      "raise by the last five"}
        .at(static_cast<size_t>(baseline));
}

void print_outcomes(const OutcomeScore& outcomes) {
    Words parts;
    for (const auto& [name, auc] : {std::pair("any failure", outcomes.any_failure_auc),
                                    {"timeout", outcomes.timeout_auc},
                                    {"out of memory", outcomes.out_of_memory_auc}})
        if (auc) parts.push_back(fmt::format("{} {:.2f}", name, *auc));
    if (!parts.empty()) fmt::print("\nForeseeing failures (AUC; 0.5 is chance): {}.\n", join(parts, ", "));
}

} // namespace

int replay_command(const ReplayOptions& options) {
    const Config config = load_config();
    const ReplayRules rules{mode_named(options.mode).value_or(config.mode), options.retry, config.kill_budget,
                            config.caps, config.hard_time_cuts};
    const auto runs = runs_to_replay(options, config);
    // A model that `sfit train` refined has seen the jobs that it would be scored on.
    const Model model = options.model.empty() ? load_model(std::nullopt) : read_model(options.model);
    const unsigned threads = std::min(std::thread::hardware_concurrency(), 4U); // a login node is shared
    const auto decisions = replay(model, runs, rules, Progress("replaying").callback(), threads);
    if (!options.decisions.empty()) write_decisions(options.decisions, runs, decisions);

    const Score score = score_limits(runs, decisions);
    const OutcomeScore outcomes = score_outcomes(runs, decisions);
    Json baselines;
    std::vector<Words> rows{{"", "FAILURES", "NEW", "LOST", "TIME SLACK", "MEMORY SLACK"},
                            {"", "PREVENTED", "KILLS", "WORK", "REMOVED", "REMOVED"},
                            score_row(fmt::format("sfit, {} mode", name_of(rules.mode)), score)};
    for (const Baseline baseline : all_baselines) {
        const Score theirs = score_limits(runs, replay(baseline, runs, rules.retry));
        baselines[std::string(name_of(baseline))] = score_json(theirs);
        rows.push_back(score_row(label_of(baseline), theirs));
    }
    if (options.json) {
        print_json({{"jobs", runs.size()},
                    {"scored_jobs", score.jobs},
                    {"mode", name_of(rules.mode)},
                    {"retry", rules.retry},
                    {"sfit", score_json(score)},
                    {"baselines", baselines},
                    {"outcomes",
                     {{"any_failure_auc", or_null(outcomes.any_failure_auc)},
                      {"timeout_auc", or_null(outcomes.timeout_auc)},
                      {"out_of_memory_auc", or_null(outcomes.out_of_memory_auc)},
                      {"calibration_error", or_null(outcomes.calibration_error)}}}});
        return 0;
    }
    fmt::print("Replayed {}; the figures are for the last {}.\n\n", counted(std::ssize(runs), "job"), score.jobs);
    print_table(rows);
    if (!score.failures_prevented)
        fmt::print("\nNo job here is known to have needed more than it asked for, so none counts as prevented.\n");
    print_outcomes(outcomes);
    return 0;
}

} // namespace sfit
