#include "agent/accounting/saved_log.hpp"
#include "agent/commands/commands.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/learning/run_sources.hpp"
#include "agent/learning/sync.hpp"
#include "agent/output/console.hpp"
#include "agent/report/figures.hpp"
#include "agent/report/formats.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/replay/timeline.hpp"

#include <algorithm>
#include <set>

namespace sfit {
namespace {

std::vector<Run> runs_in_log(const ReportOptions& options) {
    std::vector<Run> runs = read_runs(options.log, options.soft_limits);
    const bool shared = std::ranges::any_of(runs, [&](const Run& run) { return run.user != runs[0].user; });
    if (!shared || options.all_users) return runs;
    const std::string me = user_name();
    std::erase_if(runs, [&](const Run& run) { return run.user != me; });
    if (runs.empty()) throw Error("{} has no job of yours; --all-users reports on everyone's", options.log);
    return runs;
}

/// What has been learned or imported, brought up to date where the cluster answers.
std::vector<Run> runs_on_record(const ReportOptions& options, const Config& config, std::optional<Instant> since) {
    std::vector<Run> others;
    try {
        const bool on_a_cluster = find_cluster(config);
        if (on_a_cluster) sync_history(config, false);
        if (on_a_cluster && options.all_users)
            others = everyones_runs(since.value_or(now() - std::chrono::days(config.history_days)));
    } catch (const Error& error) {
        warn(fmt::format("the latest jobs may be missing: {}", error.what()));
    }
    std::vector<Run> runs = stored_runs(config, options.all_users);
    // A retry that was a new job is stored under its first id, so the key has none.
    std::set<std::tuple<std::string, Instant, Instant>> stored;
    for (const Run& run : runs) stored.emplace(run.user, run.job.submitted, run.started);
    for (Run& run : others)
        if (!stored.contains({run.user, run.job.submitted, run.started})) runs.push_back(std::move(run));
    return runs;
}

void print_report(const UsageReport& report, const ReportOptions& options, double kill_budget) {
    print_wrapped(report_scope(report), 0, Tone::heading);
    fmt::print("\n");
    FamilyTable table = family_table(report);
    const size_t shown = options.top > 0 ? std::min(options.top, table.rows.size()) : table.rows.size();
    table.rows.resize(shown);
    print_fitted_table(table.columns, table.rows);
    if (shown < report.families.size())
        print_wrapped(fmt::format("and {} more; --top 0 shows all", report.families.size() - shown));
    fmt::print("\n");
    for (const Headline& line : report_headlines(report.total, kill_budget))
        print_wrapped(fmt::format("{:<17}{:>7}  {}", line.label, line.figure.text, line.detail), 26,
                      line.figure.tone == Tone::bad ? Tone::bad : Tone::plain);
    for (const std::string& caveat : report_caveats(report.total)) print_wrapped(caveat, 0, Tone::faint);
}

void write_page(const std::string& path, const UsageReport& report, const std::vector<Run>& runs,
                const Config& config) {
    const auto jobs = usable_runs(whole_jobs(runs), false);
    const auto decisions =
        replay(load_model(std::nullopt), jobs, {.mode = Mode::advise}, Progress("replaying").callback());
    write_users_file(path, report_page(report, runs, calibration_of(jobs, decisions), config.kill_budget));
}

} // namespace

int report_command(const ReportOptions& options) {
    const Config config = load_config();
    const auto since = parse_moment(options.since, now(), Toward::past);
    std::vector<Run> runs = options.log.empty() ? runs_on_record(options, config, since) : runs_in_log(options);
    if (since) std::erase_if(runs, [&](const Run& run) { return run.ended < *since; });
    std::ranges::stable_sort(runs, [](const Run& a, const Run& b) { return a.ended < b.ended; });
    const UsageReport report = summarise_usage(runs, load_model(std::nullopt));
    const std::string nothing = "no job has ended" + (since ? " since " + format_instant(*since) : "");
    if (!options.html.empty()) {
        if (runs.empty()) throw Error("{}, so there is no page to write", nothing);
        write_page(options.html, report, runs, config);
    }
    if (options.json)
        print_json(report_json(report, config.kill_budget));
    else if (options.csv)
        fmt::print("{}", report_csv(report));
    else if (!options.html.empty())
        fmt::print("wrote {}: {}\n", printable(options.html), report_scope(report));
    else if (runs.empty())
        fmt::print("{}\n", nothing);
    else
        print_report(report, options, config.kill_budget);
    return 0;
}

} // namespace sfit
