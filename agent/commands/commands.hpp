#pragma once

// One function for each subcommand. Each returns the exit status, or throws an Error.

#include "agent/jobs/job_command.hpp"
#include "policy/base/text.hpp"

namespace sfit {

struct ExplainOptions {
    Words arguments;
    bool json = false;
};
int explain_command(const ExplainOptions& options);

struct ImportOptions {
    Words files;
    std::string user;
    bool soft_limits = false;
    bool no_page_cache = false;
};
int import_command(const ImportOptions& options);

/// With `only_snapshot`, Slurm is not asked.
int sync_command(bool background, bool only_snapshot);

struct ReplayOptions {
    std::string log; ///< empty for the user's own history
    std::string mode;
    std::string decisions;
    std::string model;
    bool retry = false;
    bool soft_limits = false;
    bool ignore_names = false;
    bool json = false;
};
int replay_command(const ReplayOptions& options);

struct TrainOptions {
    std::string log;
    std::string output;
    bool all_users = false;
    bool soft_limits = false;
};
int train_command(const TrainOptions& options);

struct StatusOptions {
    bool json = false;
    bool all = false;
    bool watched = false;
    bool note = false; ///< for the wrapper
    Words explained;
};
int status_command(const StatusOptions& options);

struct WhyOptions {
    std::string job; ///< an id or a name; empty for the latest failure
    std::optional<std::string> log;
    // For the wrapper, which is told only the seconds that a timed-out job of this log needed:
    std::int64_t started = 0;
    std::int64_t ran = 0;
    bool verbose = false;
    bool json = false;
};
int why_command(const WhyOptions& options);

int why_log_command(const WhyOptions& options);

/// Without a job, the latest.
int logs_command(const std::string& job, bool follows, void (*revive_agent)());
int wait_command(const Words& jobs, void (*revive_agent)());

int retry_command(const Words& jobs, const RetryRequest& request);

int watch_command(const Words& jobs);

int forget_command(const Words& jobs);

struct MigrateOptions {
    std::string job;
    std::string target;
    bool dry_run = false;
};
int migrate_command(const MigrateOptions& options);

int targets_command(bool json);

struct SetupOptions {
    std::string mode;
    std::string hook;
    std::string shell;
    bool retry = false;
    bool yes = false;
    bool undo = false;
};
int setup_command(const SetupOptions& options);

int doctor_command(bool json);

struct ReportOptions {
    Words logs; ///< several only with a manager
    std::string manager;
    std::string since;
    std::string html;
    std::string by;
    std::optional<std::string> only;
    size_t top = 25;
    bool no_page_cache = false;
    bool all_users = false;
    bool soft_limits = false;
    bool json = false;
    bool csv = false;
};
int report_command(const ReportOptions& options);

struct FeaturesOptions {
    std::string log;
    std::string rows;
    bool json = false;
};
int features_command(const FeaturesOptions& options);

struct SimulateOptions {
    std::string log;
    std::int64_t cpus = 0;
    double share = 1; ///< of the users, who take part
    bool soft_limits = false;
    bool json = false;
};
int simulate_command(const SimulateOptions& options);

struct CommandOutline {
    struct Flag {
        std::string name; ///< with its dashes; empty for an operand
        std::string purpose;
        bool takes_value = false;
        bool takes_file = false;
        Words choices;
    };
    std::string name;
    std::string purpose;
    std::vector<Flag> flags;
};

std::string bash_completion(const std::vector<CommandOutline>& commands);
std::string zsh_completion(const std::vector<CommandOutline>& commands);

} // namespace sfit
