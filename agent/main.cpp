// sfit: the command line. The only file that includes CLI11.
#include "agent/agent_loop.hpp"
#include "agent/commands/commands.hpp"
#include "agent/console.hpp"
#include "common/error.hpp"
#include "common/files.hpp"
#include "common/system.hpp"

#include <CLI/CLI.hpp>
#include <unistd.h>

#include <csignal>

namespace sfit {
namespace {

constexpr int usage_status = 2;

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
        app_.footer(
            "Submit through sfit with: alias sbatch=sfit-sbatch\nThe manual: man sfit, man sfit-sbatch, man sfit.toml");
        add_learning_commands();
        add_model_commands();
        add_watching_commands();
        add_cloud_commands();
    }

    int run(int argc, char** argv) {
        // What follows `--` is sbatch's, and must not be read by our parser.
        const auto own = static_cast<int>(std::find(argv, argv + argc, std::string_view("--")) - argv);
        const bool explaining = argc > 1 && std::string_view(argv[1]) == "explain";
        try {
            app_.parse(explaining ? own : argc, argv);
        } catch (const CLI::ParseError& error) {
            return app_.exit(error) == 0 ? 0 : usage_status;
        }
        if (explaining && own < argc) explain_.arguments.insert(explain_.arguments.end(), argv + own + 1, argv + argc);
        if (!action_) {
            fmt::print(stderr, "{}", app_.help());
            return usage_status;
        }
        if (background_) leave_directory();
        // First, so that it happens even if the command fails; but these must win the race for their job.
        const bool steering = app_.got_subcommand("forget") || app_.got_subcommand("migrate");
        if (!steering && !app_.got_subcommand("agent")) revive_agent();
        const int status = action_();
        if (steering) revive_agent();
        return status;
    }

private:
    CLI::App* command(const std::string& name, const std::string& purpose, const std::string& example,
                      std::function<int()> action) {
        CLI::App* command = app_.add_subcommand(name, purpose);
        command->footer("Example: " + example);
        command->callback([this, action = std::move(action)] { action_ = action; });
        return command;
    }

    void add_learning_commands() {
        auto* explain = command("explain", "Show what the wrapper would do, submitting nothing",
                                "sfit explain -- --mem=4G job.sh", [this] { return explain_command(explain_); });
        explain->add_flag("--json", explain_.json, "Print JSON");
        explain->add_option("ARGS", explain_.arguments, "sbatch's arguments, after --");

        auto* sync = command("sync", "Learn from the cluster's accounting now", "sfit sync",
                             [this] { return sync_command(background_); });
        sync->add_flag("--background", background_)->group("");

        auto* import = command("import", "Learn from a saved log: sacct's text or SWF, plain or gzip",
                               "sfit import jobs.sacct.gz", [this] { return import_command(import_); });
        import->add_option("FILE", import_.files, "The logs; - is standard input")->required();
        import->add_option("--user", import_.user, "Your name in a log of several users");
        import->add_flag("--soft-limits", import_.soft_limits, "The site of an SWF log did not enforce time limits");
    }

    void add_model_commands() {
        const std::string soft = "The log's site did not enforce limits, so a job may have used more";
        auto* replay = command("replay", "Show what sfit would have done to a log's jobs, or to yours",
                               "sfit replay --mode fit --retry", [this] { return replay_command(replay_); });
        replay->add_option("LOG", replay_.log, "A saved log; by default, your history");
        replay->add_option("--mode", replay_.mode, "By default, the configured one")
            ->check(CLI::IsMember({"advise", "protect", "fit"}));
        replay->add_flag("--retry", replay_.retry, "Retry the jobs that are killed");
        replay->add_flag("--soft-limits", replay_.soft_limits, soft);
        replay->add_option("--decisions", replay_.decisions, "Write each attempt's limits to this CSV file");
        replay->add_option("--model", replay_.model, "Use this model file");
        replay->add_flag("--ignore-names", replay_.ignore_names, "Hide the jobs' names, to see what they add");
        replay->add_flag("--json", replay_.json, "Print JSON");

        auto* train = command("train", "Refine the model, if that does better on recent jobs", "sfit train",
                              [this] { return train_command(train_); });
        auto* log = train->add_option("LOG", train_.log, "A saved log; by default, your history");
        train->add_flag("--all-users", train_.all_users, "Train on the whole cluster's accounting")->excludes(log);
        train->add_flag("--soft-limits", train_.soft_limits, soft)->needs(log);
        train->add_option("--output", train_.output, "Write the model here, and leave your own as it is");
    }

    void add_watching_commands() {
        auto* agent = command("agent", "Watch opted-in jobs in the foreground", "sfit agent --once", [this] {
            agent_.background = background_;
            return run_agent(state_paths(load_config()), agent_);
        });
        auto* once = agent->add_flag("--once", agent_.once, "Poll once and leave");
        agent->add_flag("--stay", agent_.stay, "Keep running when nothing is left to watch")->excludes(once);
        agent->add_flag("--background", background_)->group("");
        agent->add_flag("--sentinel", agent_.sentinel)->group("");

        auto* status = command("status", "List watched jobs and the agent's heartbeat", "sfit status --json",
                               [this] { return status_command(status_); });
        status->add_flag("--json", status_.json, "Print JSON");
        status->add_flag("--all", status_.all, "Include jobs that ended more than two days ago");

        command("why", "Tell one job's story", "sfit why 1234", [this] { return why_command(job_); })
            ->add_option("JOB", job_, "A job id, such as 1234 or 1234_7")
            ->required();
        command("forget", "Withdraw jobs from retry", "sfit forget 1234", [this] { return forget_command(jobs_); })
            ->add_option("JOB", jobs_, "Job ids, such as 1234 or 1234_7")
            ->required();
    }

    void add_cloud_commands() {
        auto* migrate = command("migrate", "Move a pending or failed job to a cloud target",
                                "sfit migrate 1234 --dry-run", [this] { return migrate_command(migrate_); });
        migrate->add_option("JOB", migrate_.job, "A job id, such as 1234 or 1234_7")->required();
        migrate->add_option("--to", migrate_.target, "The target; by default, the cheapest");
        migrate->add_flag("--dry-run", migrate_.dry_run, "Only show each target's quote, or why it declines");

        command("targets", "Check that each cloud target can be used", "sfit targets", [this] {
            return targets_command(json_);
        })->add_flag("--json", json_, "Print JSON");
    }

    CLI::App app_{"sfit makes Slurm jobs finish: it corrects their limits, and retries those that run out.", "sfit"};
    std::function<int()> action_;
    bool background_ = false;
    ExplainOptions explain_;
    ImportOptions import_;
    ReplayOptions replay_;
    TrainOptions train_;
    AgentOptions agent_;
    StatusOptions status_;
    MigrateOptions migrate_;
    bool json_ = false;
    std::string job_;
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
