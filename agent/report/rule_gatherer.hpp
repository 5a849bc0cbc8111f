#pragma once

#include "agent/accounting/benchmark_paths.hpp"
#include "agent/accounting/saved_log.hpp"
#include "agent/report/manager_config.hpp"
#include "wrapper/job/managers.hpp"

namespace sfit {

/// Sorts one manager's runs by rule, from any number of sources. A run that several of them have counts once.
class RuleGatherer {
public:
    RuleGatherer(Workflows manager, Instant since);

    /// The manager's jobs among these: the user's, or everyone's for an empty name. Returns whether the user has any
    /// job.
    bool add(const RunLog& log, const std::string& user = "");
    /// A saved log, a trace, a benchmark, a Snakefile, or a folder with traces or benchmarks. Of a log with several
    /// users it takes those that the other add() does.
    void add(const std::string& path, const MemoryAccounting& accounting, const std::string& user);

    struct Gathered {
        std::vector<WorkflowRule> rules;
        Words notes; ///< on what was left out or assumed
    };
    Gathered finish();

private:
    std::string rule_of(const Identity& job) const;
    void add_folder(const std::string& folder);
    bool add_task_file(LineReader& lines, const std::string& path);
    void add_task(const std::string& rule, Run run);
    void name_files();
    void add_jobs_to_rules();

    Workflows manager_;
    Instant since_;
    std::vector<Manager> marks_;
    BenchmarkDirectives directives_;
    std::map<std::string, std::vector<Run>> jobs_; ///< Slurm's, by rule
    std::map<std::string, WorkflowRule> rules_;
    std::vector<std::pair<std::string, std::vector<Run>>> nameless_files_;
    std::int64_t nameless_jobs_ = 0;
    std::set<std::string> seen_; ///< files, jobs and tasks
    Words notes_;
};

} // namespace sfit
