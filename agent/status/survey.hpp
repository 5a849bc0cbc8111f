#pragma once

#include "agent/status/surveyed_cluster.hpp"
#include "agent/store/store.hpp"
#include "policy/status/recent_jobs.hpp"

#include <deque>

namespace sfit {

/// What Slurm and the history say of some of the user's jobs. Whatever does not answer soon is warned of, and done
/// without. It is not to be copied, since its jobs point into it.
class Survey {
public:
    /// With `drains`, it moves the wrapper's latest records into the history, if nobody is writing to that.
    explicit Survey(const Config& settings, bool in_haste = false, bool drains = true);
    Survey(const Survey&) = delete;
    Survey& operator=(const Survey&) = delete;

    /// Lists the jobs that are in the queue, or have ended since then. Their ends are as accounting alone shows them.
    void look_since(Instant since, Instant watched_since);
    /// Lists only the watched ones, without asking Slurm.
    void look_at_watches(Instant since);
    /// Lists one job, by any of its ids, with its parents. Sets `asked` and `known`.
    /// Accounting is given a few seconds to record a failure that has just happened.
    void look_at(const std::string& job_id, int seconds_left = 5);
    /// Whether accounting has yet to record the failure that the queue shows.
    bool is_unrecorded(const RecentTask& task) const;
    /// The id of the latest job with this name; without a name, of the one that failed last. Nothing if there is none.
    std::optional<std::string> find_by_name(const std::string& name);
    /// The same for a name that a user gives. An Error, with a hint, if no job has it.
    std::string id_of(const std::string& name);
    /// Tells the timeouts that were meant from those that were not.
    void find_runs_to_limit();

    /// Adds its submission, and whether its owner has dismissed it. Those that need attention have both already.
    void complete(RecentJob& job);

    /// They are loaded when first needed.
    const LogReader& signatures();

    const Config& config;
    SurveyedCluster cluster;
    std::unique_ptr<Store> store; ///< it keeps no change
    Site site;
    std::vector<RecentJob> jobs;  ///< oldest first
    RecentJob* asked = nullptr;   ///< null if Slurm has forgotten it, unless it is watched
    const Watch* known = nullptr; ///< null unless the history has its submission
    bool is_whole = true;         ///< Slurm has answered every question

private:
    void ask(std::string_view loss, const std::function<void()>& question);
    void ask_queue();
    void ask_accounting(const std::function<std::vector<JobRecord>()>& question);
    void load_watches(Instant since);
    void merge();
    void find_repeats();

    std::optional<LogReader> signatures_;
    std::optional<Queue> queue_;
    std::vector<JobRecord> attempts_;
    std::vector<Watch> watches_;
    std::deque<SubmissionRecord> records_;
    std::map<std::string, Instant> dismissals_;
};

/// The job that a user names on a command line: by an id, or by the name of their latest such job.
JobId job_named(const Config& config, const std::string& text);

/// Diagnoses the failures as `sfit retry` would, with their logs, and then asks that command what it would do about
/// each. Of a list, the latest jobs that need attention come first, and each of the two passes stops when its time is
/// up. The others keep what accounting alone shows, and get no command.
void judge_failures(Survey& survey, std::chrono::milliseconds time_for_each_pass);

/// Looks at the logs of the running jobs, and asks sstat about a few that are silent or named.
void judge_running_jobs(Survey& survey);

} // namespace sfit
