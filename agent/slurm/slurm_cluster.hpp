#pragma once

#include "agent/slurm/cluster.hpp"

namespace sfit {

/// The local cluster, through Slurm's commands.
class SlurmCluster final : public Cluster {
public:
    /// `scratch` is a private folder for the script of a job that is submitted again.
    explicit SlurmCluster(std::string scratch) : scratch_(std::move(scratch)) {}

    Site site() override;
    Queue queue() override;
    std::vector<JobRecord> attempts_of(const Words& job_ids, bool with_sluid) override;
    std::vector<JobRecord> attempts_between(Instant from, Instant until) override;
    Reply requeue(const Words& ids, bool hold) override;
    Reply update(const Words& ids, const JobUpdate& update) override;
    Reply release(const Words& ids) override;
    Reply cancel(const Words& ids) override;
    Reply submit(const SavedJob& job, const Words& overrides) override;
    Instant now() override;

    /// `whose` is sacct's option for that. Other users' are given as far as the site shows them.
    std::vector<JobRecord> ask_in_windows(const std::string& whose, Instant from, Instant until);

private:
    std::string scratch_;
    Seconds widest_query_ = Seconds::max(); ///< halved until it is within the site's MaxQueryTimeRange
};

/// The fields for squeue's --Format, and the jobs in what it prints with them. NoAnswer if that cannot be read.
std::string queue_format();
Queue parse_queue(std::string_view text);

} // namespace sfit
