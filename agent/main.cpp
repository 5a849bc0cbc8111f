// sfit: the command line. The only file that includes CLI11.
#include "agent/commands/commands.hpp"
#include "agent/learning/sync.hpp"
#include "agent/output/console.hpp"
#include "agent/poll.hpp"
#include "common/config/config_keys.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <CLI/CLI.hpp>
#include <unistd.h>

#include <csignal>

namespace sfit {
namespace {

constexpr int usage_status = 2;
constexpr const char* log_help = "A saved log; by default, your history";
const std::string ids = "A job's name, or an id such as 1234, 1234_7 or 1234_[7-9]";
constexpr const char* soft_limits_help = "The log's site did not enforce limits, so a job may have used more";
constexpr const char* no_page_cache_help = "The log's MaxRSS leaves out page cache, so it shows a need";

/// A process that outlives its shell must not keep the submission's directory busy.
void leave_directory() {
    for (const char* name : {"SFIT_HOME", "SLURM_CONF"})
        if (const std::string path = variable_or_empty(name); !path.empty())
            setenv(name, path_in(current_directory(), path).c_str(), 1);
    if (chdir("/") != 0) throw Error("cannot enter /: {}", last_error());
}

class Program {
public:
    Program() {
        app_.set_version_flag("--version", "sfit " SFIT_VERSION);
        app_.require_subcommand(0, 1);
        app_.footer("Start with: sfit setup\nThe manual: man sfit, man sfit-sbatch, man sfit.toml");
        add_job_commands();
        add_setup_commands();
        add_study_commands();
        add_cloud_commands();
    }

    int run(int argc, char** argv) {
        // What follows `--` is sbatch's, and must not be read by our parser.
        const auto own = static_cast<int>(std::find(argv, argv + argc, std::string_view("--")) - argv);
        const std::string_view first = argc > 1 ? argv[1] : "";
        Words* const for_sbatch = first == "explain" ? &explain_.arguments
                                  : first == "retry" ? &retry_.options
                                                     : nullptr;
        try {
            app_.parse(for_sbatch != nullptr ? own : argc, argv);
        } catch (const CLI::ParseError& error) {
            return app_.exit(error) == 0 ? 0 : usage_status;
        }
        if (for_sbatch != nullptr && own < argc) for_sbatch->insert(for_sbatch->end(), argv + own + 1, argv + argc);
        if (!action_) {
            fmt::print(stderr, "{}", app_.help());
            return usage_status;
        }
        if (background_) leave_directory();
        // First, so that it happens even if the command fails; but these must win the race for their job.
        const bool steering = std::ranges::any_of(std::array{"forget", "migrate", "retry", "watch"},
                                                  [&](const char* name) { return app_.got_subcommand(name); });
        // The doctor is to see things as they are.
        const bool leaves_agent_alone = app_.got_subcommand("agent") || app_.got_subcommand("doctor") ||
                                        app_.got_subcommand("completion") || status_.note || why_.log || only_snapshot_;
        if (!steering && !leaves_agent_alone) revive_agent();
        const int status = action_();
        if (steering) revive_agent();
        return status;
    }

private:
    CLI::App* command(const std::string& name, const std::string& purpose, const std::string& example,
                      std::function<int()> action) {
        CLI::App* command = app_.add_subcommand(name, purpose)->group(group_);
        command->footer("Example: " + example);
        command->callback([this, action = std::move(action)] { action_ = action; });
        return command;
    }

    void add_job_commands() {
        group_ = "Your jobs";
        auto* status = command("status", "List your recent jobs, with those that need attention first", "sfit status",
                               [this] { return status_command(status_); });
        status->add_flag("--json", status_.json, "Print JSON");
        status->add_flag("--watched", status_.watched, "List only the watched jobs, without asking Slurm");
        status->add_flag("--note", status_.note)->group("");
        status->add_option("--explained", status_.explained)->group("");
        status->add_flag("--all", status_.all, "Go back 30 days, and give each job a line");

        auto* why = command("why", "Explain a job: why it failed or waits, and what to do", "sfit why align",
                            [this] { return why_command(why_); });
        auto* job = why->add_option("JOB", why_.job, ids + "; by default, the latest failure");
        why->add_option("--log", why_.log, "Explain this log alone, without its job; - is standard input")
            ->type_name("FILE")
            ->excludes(job);
        why->add_flag("--json", why_.json, "Print JSON");
        why->add_option("--started", why_.started)->group("");
        why->add_option("--ran", why_.ran)->group("");
        why->add_flag("--verbose", why_.verbose, "Also show the costs that were weighed for each retry");

        auto* retry = command("retry", "Run an ended job, or an array's failed tasks, again with what they need",
                              "sfit retry 1234 --edited -- --partition=gpu\nOptions of sbatch follow the --.",
                              [this] { return retry_command(jobs_, retry_); });
        retry->add_option("JOB", jobs_, ids)->required();
        auto* edited = retry->add_flag("--edited", retry_.edited, "Run the script as it is now");
        retry->add_flag("--original", retry_.original, "Run the script as it was, though it has changed")
            ->excludes(edited);
        retry->add_flag("--force", retry_.force,
                        "Run it though it has completed, or seems to have been submitted again");
        retry->add_option("--mem", retry_.memory, "The memory for each node; by default, sfit chooses")
            ->type_name("SIZE")
            ->check([](const std::string& text) {
                return parse_memory_option(text).value_or(Mebibytes{}) ? "" : "expected a size such as 500M or 8G";
            });
        retry->add_option("--time", retry_.time, "The time limit; by default, sfit chooses")
            ->type_name("TIME")
            ->check([](const std::string& text) {
                return parse_duration(text) > Seconds(0) ? "" : "expected a time such as 30, 4:00:00 or 2-0";
            });
        retry->add_flag("--dry-run", retry_.dry_run, "Only show what would be done");

        auto* logs = command("logs", "Show a job's log, across its attempts", "sfit logs -f align",
                             [this] { return logs_command(why_.job, follows_, revive_agent); });
        logs->add_option("JOB", why_.job, ids + "; by default, the latest");
        logs->add_flag("-f,--follow", follows_, "Go on showing it until the job's last attempt has ended");

        command("wait", "Wait until the jobs' last attempts have ended; 0 if all completed",
                "sfit wait 1234 && ./plot.sh", [this] { return wait_command(jobs_, revive_agent); })
            ->add_option("JOB", jobs_, ids)
            ->required();

        command("watch", "Opt a pending or running job in to retries", "sfit watch 1234",
                [this] { return watch_command(jobs_); })
            ->add_option("JOB", jobs_, ids)
            ->required();

        command("forget", "Withdraw jobs from retry, and take them off the list of what needs attention",
                "sfit forget 1234", [this] { return forget_command(jobs_); })
            ->add_option("JOB", jobs_, ids)
            ->required();

        auto* explain = command("explain", "Show what the wrapper would do, submitting nothing",
                                "sfit explain -- --mem=4G job.sh", [this] { return explain_command(explain_); });
        explain->add_flag("--json", explain_.json, "Print JSON");
        explain->add_option("ARGS", explain_.arguments, "sbatch's arguments, after --")->type_name("FILE");
    }

    void add_setup_commands() {
        group_ = "Setting up";
        auto* setup = command("setup", "Learn your past jobs, choose a mode, and put sfit before sbatch",
                              "sfit setup --yes --mode fit --retry", [this] { return setup_command(setup_); });
        auto* undo = setup->add_flag("--undo", setup_.undo, "Take back what setup did");
        setup->add_flag("--yes", setup_.yes, "Ask nothing, and take the defaults");
        setup->add_option("--mode", setup_.mode, "By default, protect")
            ->check(CLI::IsMember({"advise", "protect", "fit"}))
            ->excludes(undo);
        setup->add_flag("--retry", setup_.retry, "Opt every job in to retries")->excludes(undo);
        setup->add_option("--hook", setup_.hook, "How sbatch is caught; by default, a link on PATH")
            ->check(CLI::IsMember({"link", "alias", "none"}))
            ->excludes(undo);
        setup->add_option("--shell", setup_.shell, "By default, your login shell")
            ->check(CLI::IsMember({"bash", "zsh", "fish", "tcsh"}))
            ->excludes(undo);

        command("doctor", "Check what sfit depends on here, and say how to mend it", "sfit doctor", [this] {
            return doctor_command(json_);
        })->add_flag("--json", json_, "Print JSON");

        command("completion", "Print a shell's completion script", "sfit completion bash",
                [this] {
                    fmt::print("{}", shell_ == "zsh" ? zsh_completion(outlines()) : bash_completion(outlines()));
                    return 0;
                })
            ->add_option("SHELL", shell_, "Whose")
            ->required()
            ->check(CLI::IsMember({"bash", "zsh"}));

        auto* sync = command("sync", "Learn from the cluster's accounting now", "sfit sync",
                             [this] { return sync_command(background_, only_snapshot_); });
        sync->add_flag("--background", background_)->group("");
        sync->add_flag("--snapshot", only_snapshot_)->group("");

        auto* import = command("import", "Learn from a saved log: sacct's text or JSON, or SWF, plain or gzip",
                               "sfit import jobs.sacct.gz", [this] { return import_command(import_); });
        import->add_option("FILE", import_.files, "The logs; - is standard input")->type_name("FILE")->required();
        import->add_option("--user", import_.user, "Your name in a log of several users");
        import->add_flag("--soft-limits", import_.soft_limits, soft_limits_help);
        import->add_flag("--no-page-cache", import_.no_page_cache, no_page_cache_help);

        auto* agent = command("agent", "Watch opted-in jobs in the foreground", "sfit agent --once", [this] {
            agent_.background = background_;
            const Config config = load_config();
            find_cluster(config);
            return run_agent(state_paths(config), agent_);
        });
        auto* once = agent->add_flag("--once", agent_.once, "Poll once and leave");
        agent->add_flag("--stay", agent_.stay, "Keep running when nothing is left to watch")->excludes(once);
        agent->add_flag("--background", background_)->group("");
        agent->add_flag("--check", agent_.check)->group("");
        agent->add_flag("--sentinel", agent_.sentinel)->group("");
    }

    void add_study_commands() {
        group_ = "Studying past jobs";
        auto* report =
            command("report", "Show what jobs asked for and used, and what sfit has done",
                    "sfit report --since 30d --html report.html", [this] { return report_command(report_); });
        auto* manager = report->add_option("--for", report_.manager, "Print this workflow manager's configuration")
                            ->check(CLI::IsMember({"nextflow", "snakemake"}));
        auto* log = report->add_option(
            "LOG", report_.logs, log_help + std::string(". With --for, also traces, benchmarks and their folders"));
        log->type_name("FILE")->check([manager, logs = log](const std::string& /*path*/) {
            return logs->count() > 1 && manager->count() == 0 ? "only --for takes more than one" : "";
        });
        report->add_flag("--soft-limits", report_.soft_limits, soft_limits_help)->needs(log);
        report->add_option("--since", report_.since, "Only jobs that ended after a date, or within a span such as 30d")
            ->check([](const std::string& text) {
                return parse_moment(text, now(), Toward::past)
                           ? ""
                           : "expected a date such as 2026-01-31, or a span such as 30d";
            });
        report->add_flag("--all-users", report_.all_users, "Everyone's jobs");
        report->add_flag("--no-page-cache", report_.no_page_cache, no_page_cache_help)->needs(log);
        auto* by = report->add_option("--by", report_.by, "Rank everyone's failures and unused memory by this")
                       ->check(CLI::IsMember({"user", "account", "partition"}));
        report->add_option("--only", report_.only, "Show the families of this one user, account or partition")
            ->type_name("NAME")
            ->needs(by);
        report->add_option("--top", report_.top, "How many rows the table shows; 0 for all")
            ->capture_default_str()
            ->check(CLI::NonNegativeNumber);
        auto* json = report->add_flag("--json", report_.json, "Print JSON");
        report->add_flag("--csv", report_.csv, "Print CSV, a row for each family or group")->excludes(json);
        report->add_option("--html", report_.html, "Write a page with plots")->type_name("FILE");
        manager->excludes("--by", "--top", "--json", "--csv", "--html");

        auto* replay = command("replay", "Show what sfit would have done to a log's jobs, or to yours",
                               "sfit replay --mode fit --retry", [this] { return replay_command(replay_); });
        replay->add_option("LOG", replay_.log, log_help)->type_name("FILE");
        replay->add_option("--mode", replay_.mode, "By default, the configured one")
            ->check(CLI::IsMember({"advise", "protect", "fit"}));
        replay->add_flag("--retry", replay_.retry, "Retry the jobs that are killed");
        replay->add_flag("--soft-limits", replay_.soft_limits, soft_limits_help);
        replay->add_option("--decisions", replay_.decisions, "Write each attempt's limits to this CSV file")
            ->type_name("FILE");
        replay->add_option("--model", replay_.model, "Use this model file")->type_name("FILE");
        replay->add_flag("--ignore-names", replay_.ignore_names, "Hide the jobs' names, to see what they add");
        replay->add_flag("--json", replay_.json, "Print JSON");

        auto* simulate = command("simulate", "Show what sfit would do to a whole site's queue",
                                 "sfit simulate site.swf.gz", [this] { return simulate_command(simulate_); });
        simulate->add_option("LOG", simulate_.log, "A saved log of all users")->required()->type_name("FILE");
        simulate->add_option("--cpus", simulate_.cpus, "The machine's size; by default, the log's")
            ->check(CLI::PositiveNumber);
        simulate->add_option("--share", simulate_.share, "The share of the users who take part; by default, all")
            ->check(CLI::Range(0.0, 1.0));
        simulate->add_flag("--soft-limits", simulate_.soft_limits, "The log's jobs could use more than they asked for");
        simulate->add_flag("--json", simulate_.json, "Print JSON");

        auto* features = command("features", "Rank what predicts memory, CPU use, run time and failure",
                                 "sfit features jobs.sacct.gz", [this] { return features_command(features_); });
        features->add_option("LOG", features_.log, log_help)->type_name("FILE");
        features->add_option("--rows", features_.rows, "Write each job's features to this CSV file")->type_name("FILE");
        features->add_flag("--json", features_.json, "Print JSON");

        auto* train = command("train", "Refine the model, if that does better on recent jobs", "sfit train",
                              [this] { return train_command(train_); });
        log = train->add_option("LOG", train_.log, log_help)->type_name("FILE");
        train->add_flag("--all-users", train_.all_users, "Train on the whole cluster's accounting")->excludes(log);
        train->add_flag("--soft-limits", train_.soft_limits, soft_limits_help)->needs(log);
        train->add_option("--output", train_.output, "Write the model here, and leave your own as it is")
            ->type_name("FILE");
    }

    void add_cloud_commands() {
        group_ = "The cloud";
        auto* migrate = command("migrate", "Move a pending or failed job to a cloud target",
                                "sfit migrate 1234 --dry-run", [this] { return migrate_command(migrate_); });
        migrate->add_option("JOB", migrate_.job, ids)->required();
        migrate->add_option("--to", migrate_.target, "The target; by default, the cheapest");
        migrate->add_flag("--dry-run", migrate_.dry_run,
                          "Only show each target's quote, or why it cannot take the job");

        command("targets", "Check that each cloud target can be used", "sfit targets", [this] {
            return targets_command(json_);
        })->add_flag("--json", json_, "Print JSON");
    }

    std::vector<CommandOutline> outlines() const {
        std::vector<CommandOutline> commands;
        for (const CLI::App* each : app_.get_subcommands({})) {
            auto& flags = commands.emplace_back(CommandOutline{each->get_name(), each->get_description()}).flags;
            for (const CLI::Option* option : each->get_options()) {
                if (option->get_group().empty()) continue;
                const std::string type = option->get_type_name();
                std::string_view choices = type;
                take_until(choices, '{');
                flags.push_back({option->get_lnames().empty() ? "" : "--" + option->get_lnames()[0],
                                 option->get_description(),
                                 option->get_type_size_max() > 0 && option->get_expected_max() > 0, type == "FILE",
                                 as_list(std::string(take_until(choices, '}')))});
            }
        }
        return commands;
    }

    CLI::App app_{"sfit makes Slurm jobs finish: it corrects their limits, and retries those that run out.", "sfit"};
    std::string group_; ///< the heading of the commands that are being added
    std::function<int()> action_;
    bool background_ = false;
    bool only_snapshot_ = false;
    bool follows_ = false;
    ExplainOptions explain_;
    ImportOptions import_;
    ReplayOptions replay_;
    TrainOptions train_;
    AgentOptions agent_;
    StatusOptions status_;
    RetryRequest retry_;
    MigrateOptions migrate_;
    SetupOptions setup_;
    ReportOptions report_;
    FeaturesOptions features_;
    SimulateOptions simulate_;
    std::string shell_;
    bool json_ = false;
    WhyOptions why_;
    Words jobs_;
};

} // namespace
} // namespace sfit

int main(int argc, char** argv) {
    try {
        static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
        const int status = sfit::Program().run(argc, argv);
        if (std::fflush(stdout) != 0) throw sfit::Error("cannot write the output: {}", sfit::last_error());
        return status;
    } catch (const std::exception& error) {
        sfit::warn(error.what());
        return 1;
    }
}
