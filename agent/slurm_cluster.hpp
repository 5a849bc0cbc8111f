#pragma once

#include "agent/cluster.hpp"

namespace sfit {

/// The local cluster, through Slurm's commands.
class SlurmCluster final : public Cluster {
public:
    /// `scratch` is a private folder for the script of a job that is submitted again.
    explicit SlurmCluster(std::string scratch) : scratch_(std::move(scratch)) {}

    Site site() override;
    Queue queue() override;
    std::vector<JobRecord> attempts_of(const Words& job_ids) override;
    std::vector<JobRecord> attempts_between(Instant from, Instant until) override;
    Reply requeue(const Words& ids) override;
    Reply update(const Words& ids, const JobUpdate& update) override;
    Reply release(const Words& ids) override;
    Reply cancel(const Words& ids) override;
    Reply submit(const SavedJob& job, const Words& overrides) override;
    Instant now() override;

private:
    std::string scratch_;
};

/// As far as the site lets this user see them.
std::vector<JobRecord> everyones_attempts_between(Instant from, Instant until);

} // namespace sfit
