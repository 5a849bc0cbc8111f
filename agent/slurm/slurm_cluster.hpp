#pragma once

#include "agent/slurm/cluster.hpp"
#include "common/os/programs.hpp"
#include "policy/slurm/queue.hpp"

namespace sfit {

/// The local cluster, through Slurm's commands.
class SlurmCluster final : public Cluster {
public:
    /// `scratch` is a private folder for the script of a job that is submitted again.
    explicit SlurmCluster(std::string scratch) : scratch_(std::move(scratch)) {}

    Site site() override;
    Queue queue() override;
    std::map<std::string, JobDetails> details() override;
    std::vector<JobRecord> attempts_of(const Words& job_ids, bool with_sluid) override;
    std::vector<JobRecord> attempts_between(Instant from, Instant until) override;
    std::map<std::string, RecordedJob> recorded(const Words& job_ids) override;
    std::optional<std::string> script_of(const std::string& id) override;
    std::optional<Words> environment_of(const std::string& id) override;
    std::string owner_of(const std::string& job_id) override;
    std::map<std::string, std::string> unstarted_since(Instant since) override;
    Reply requeue(const Words& ids, bool hold) override;
    Reply update(const Words& ids, const JobUpdate& update) override;
    Reply hold(const Words& ids) override;
    Reply release(const Words& ids) override;
    Reply cancel(const Words& ids) override;
    Reply stop(const Words& ids) override;
    Reply kill(const Words& ids) override;
    std::map<std::string, Sampled> usage_of(const Words& raw_ids) override;
    Reply submit(const SavedJob& job, const Words& overrides) override;
    Instant now() override;

    /// As scontrol shows it.
    static std::string configuration();
    /// Empty if Slurm does not answer.
    static std::string name();

    /// `whose` is sacct's option for that. Other users' are given as far as the site shows them.
    std::vector<JobRecord> ask_in_windows(const std::string& whose, Instant from, Instant until);

    /// In the latest answers of squeue and of sacct about watched jobs.
    std::int64_t unreadable_rows() const { return unreadable_in_queue_ + unreadable_in_accounting_; }

private:
    std::int64_t unreadable_in_queue_ = 0;
    std::int64_t unreadable_in_accounting_ = 0;
    std::map<std::string, std::string> left_out_; ///< of the latest queue(), as in tasks_past_steps()
    std::string scratch_;
    Seconds widest_query_ = Seconds::max(); ///< halved until it is within the site's MaxQueryTimeRange
};

/// The fields for squeue's --Format, and the jobs in what it prints with them. A row that cannot be read is
/// kept as `unreadable`. NoAnswer if the listing is cut short, since a job that is missing seems to have ended.
std::string queue_format();
Queue parse_queue(std::string_view text);

/// `squeue --array` may leave out the last of an array's waiting tasks if they are evenly spaced, as in 0-100:10. These
/// are the ids that such a task would have, each with that of the task before it.
std::map<std::string, std::string> tasks_past_steps(const Queue& queue);

/// As queue_format() and parse_queue(), for the jobs' details. A row that cannot be read is left out.
std::string details_format();
std::map<std::string, JobDetails> parse_details(std::string_view text);

/// What sstat prints, summed over the steps of each job.
std::map<std::string, Sampled> parse_usage(std::string_view text);

} // namespace sfit
