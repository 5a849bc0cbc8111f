#include "agent/accounting/saved_log.hpp"
#include "agent/commands/commands.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/learning/publish.hpp"
#include "agent/learning/run_sources.hpp"
#include "agent/learning/sync.hpp"
#include "agent/output/console.hpp"
#include "agent/report/figures.hpp"
#include "agent/report/manager_config.hpp"
#include "agent/report/rule_gatherer.hpp"
#include "agent/store/run_table.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/replay/replay.hpp"

#include <atomic>
#include <mutex>

namespace sfit {
namespace {

/// What has been learned or imported, brought up to date where the cluster answers.
RunLog runs_on_record(bool everyone, const Config& config, std::optional<Instant> since) {
    const auto despite_outage = [](const std::function<void()>& step) {
        try {
            step();
            return true;
        } catch (const Error& error) {
            warn(fmt::format("the latest jobs may be missing: {}", error.what()));
            return false;
        }
    };
    const bool is_synced = find_cluster(config) && despite_outage([&] { sync_history(config, false); });
    RunLog log = stored_runs(config, everyone);
    if (is_synced && everyone)
        despite_outage(
            [&] { add_everyones_runs(log, since.value_or(now() - std::chrono::days(config.history_days))); });
    return log;
}

/// Gathers what the plots need, from each user's runs in any order. Of a large log it keeps a sample.
class PlotSampler {
public:
    PlotSampler(const RunLog& log, const Model& model) : model_(model), users_(log.user_count()) {
        constexpr std::int64_t most_runs = 200'000;
        data_.every = (log.size() - 1) / most_runs + 1;
    }

    void add(size_t user, const std::vector<Run>& by_end) {
        auto& [runs, forecasts] = users_[user];
        for (const Run& run : by_end)
            if (run.place % data_.every == 0) runs.push_back(run);
        // A forecast needs the jobs before it, so these are a user's last ones and not every so many.
        const auto jobs =
            usable_runs(whole_jobs({by_end.end() - std::ssize(by_end) / data_.every, by_end.end()}), false);
        forecasts = judged_outcomes(jobs, replay(model_, jobs, {.mode = Mode::advise}, [](double /*done*/) {}));
        const std::lock_guard alone(counting_);
        for (const Run& run : by_end)
            if (const auto outcome = outcome_of(run.ending); outcome && run.job.submitted != Instant{})
                ++data_.outcomes[std::chrono::floor<Minutes>(run.ended)].at(static_cast<size_t>(*outcome));
    }

    PlotData finish() {
        for (auto& [runs, forecasts] : users_) {
            std::ranges::move(runs, std::back_inserter(data_.runs));
            data_.forecasts.insert(data_.forecasts.end(), forecasts.begin(), forecasts.end());
        }
        return std::move(data_);
    }

private:
    const Model& model_;
    std::vector<std::pair<std::vector<Run>, std::vector<JudgedOutcome>>> users_;
    std::mutex counting_;
    PlotData data_;
};

std::pair<UsageReport, PlotData> study_runs(const ReportOptions& options, const Config& config,
                                            std::optional<Instant> since) {
    UsageScope scope{enum_named<Grouping>(grouping_names, options.by).value_or(Grouping::none), options.only};
    const bool everyone = options.all_users || scope.grouping != Grouping::none;
    const RunLog log = options.logs.empty() ? runs_on_record(everyone, config, since)
                                            : load_saved_log(options.logs[0], {.page_cache = !options.no_page_cache,
                                                                               .soft_limits = options.soft_limits});
    const auto store = options.logs.empty() ? Store::open_to_read(state_paths(config)) : nullptr;
    scope.longest = store ? longest_limit(stored_site(*store)) : log.sites_longest();
    const bool only_own = !everyone && !options.logs.empty() && log.user_count() > 1;
    const std::string me = user_name();
    const Model model = load_model(std::nullopt);
    PlotSampler sampler(log, model);
    std::vector<UsageReport> parts(log.user_count());
    std::atomic<bool> has_own = false;
    for_each_user(
        log, usable_cores(), Progress("summing up").callback(), [&](size_t user, const ProgressReport& /*report*/) {
            if (only_own && log.user_name(user) != me) return;
            has_own = true;
            std::vector<Run> runs = log.runs_of(user);
            std::erase_if(runs, [&](const Run& run) { return since && run.ended < *since; });
            std::ranges::sort(runs, {}, [](const Run& run) { return std::tuple(run.ended, run.attempt, run.place); });
            parts[user] = summarise_usage(runs, model, scope);
            std::erase_if(runs, [&](const Run& run) { return !scope.includes(run); });
            if (!options.html.empty()) sampler.add(user, runs);
        });
    if (only_own && !has_own) throw Error("{} has no job of yours; --all-users reports on everyone's", options.logs[0]);
    UsageReport report = merge_usage(std::move(parts), scope.only ? Grouping::none : scope.grouping);
    report.shows_changes = (options.logs.empty() && !everyone) || report.total.raised + report.total.cut > 0;
    if (store && !everyone) report.causes = count_causes(*store, since.value_or(Instant{}));
    return {std::move(report), sampler.finish()};
}

void print_report(const UsageReport& report, const ReportOptions& options, const Config& config) {
    constexpr size_t idle_shown = 5;
    print_wrapped(report_scope(report), 0, Tone::heading);
    fmt::print("\n");
    const size_t total = report.groups.empty() ? report.families.size() : report.groups.size();
    const ReportTable table = report.groups.empty() ? family_table(report, first_families(report, options.top))
                                                    : group_table(report, options.top > 0 ? options.top : total);
    print_fitted_table(table.columns, table.rows);
    if (table.rows.size() < total)
        print_wrapped(fmt::format("and {} more; --top 0 shows all", total - table.rows.size()));
    if (!report.groups.empty())
        print_wrapped(fmt::format("--only NAME shows all families of one {}", name_of(report.grouping)));
    if (const ReportTable idle = idle_gpu_table(report, options.top > 0 ? idle_shown : report.idle_gpus.size());
        !idle.rows.empty()) {
        fmt::print("\n");
        print_wrapped("Jobs whose GPUs sat idle", 0, Tone::heading);
        print_fitted_table(idle.columns, idle.rows);
    }
    fmt::print("\n");
    for (const Headline& line : report_headlines(report, config))
        print_wrapped(fmt::format("{:<17}{:>9}  {}", line.label, line.figure.text, line.detail), 28,
                      line.figure.tone == Tone::bad ? Tone::bad : Tone::plain);
    for (const std::string& caveat : report_caveats(report.total)) print_wrapped(caveat, 0, Tone::faint);
}

void print_limits(const ReportOptions& options, const Config& config, std::optional<Instant> since) {
    const Workflows manager = options.manager == "nextflow" ? Workflows::nextflow : Workflows::snakemake;
    RuleGatherer gatherer(manager, since.value_or(Instant{}));
    if (options.logs.empty()) gatherer.add(runs_on_record(options.all_users, config, since));
    for (const std::string& path : options.logs)
        gatherer.add(path, {.page_cache = !options.no_page_cache, .soft_limits = options.soft_limits},
                     options.all_users ? "" : user_name());
    const auto [rules, notes] = gatherer.finish();
    for (const std::string& note : notes) warn(printable(note));
    if (rules.empty())
        throw Error("found no run of a {} {} in {}{}", name_of(manager),
                    manager == Workflows::nextflow ? "process" : "rule",
                    options.logs.empty()       ? "the history"
                    : options.logs.size() == 1 ? printable(options.logs[0])
                                               : "these files",
                    since ? " that ended since " + format_instant(*since) : "");
    const auto store = Store::open_to_read(state_paths(config));
    fmt::print("{}", manager_config(manager, limits_of(rules, store ? stored_site(*store) : Site{}), notes));
}

} // namespace

int report_command(const ReportOptions& options) {
    const Config config = load_config();
    const auto since = parse_moment(options.since, now(), Toward::past);
    if (!options.manager.empty()) {
        print_limits(options, config, since);
        return 0;
    }
    const auto [report, plots] = study_runs(options, config, since);
    const std::string nothing = fmt::format(
        "no job {}has ended{}", options.only ? fmt::format("of {} {} ", options.by, printable(*options.only)) : "",
        since ? " since " + format_instant(*since) : "");
    if (!options.html.empty()) {
        if (report.total.jobs == 0) throw Error("{}, so there is no page to write", nothing);
        write_users_file(options.html, report_page(report, plots, config));
    }
    if (report.groups.size() == 1 && report.groups[0].name.empty())
        warn(fmt::format("no job has its {0} on record; have sacct print {0} too", options.by));
    if (options.json)
        print_report_json(report, config);
    else if (options.csv)
        print_report_csv(report);
    else if (!options.html.empty())
        fmt::print("wrote {}: {}\n", printable(options.html), report_scope(report));
    else if (report.total.jobs == 0)
        fmt::print("{}\n", nothing);
    else
        print_report(report, options, config);
    return 0;
}

} // namespace sfit
