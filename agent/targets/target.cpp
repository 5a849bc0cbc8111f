#include "agent/targets/target.hpp"

#include "common/os/slurm_command.hpp"

namespace sfit {
namespace {

class PartitionTarget final : public Target {
public:
    PartitionTarget(std::string partition, Cluster& home) : partition_(std::move(partition)), home_(home) {}

    Site survey() override { return home_.site(); }

    std::optional<RemoteJob> poll(const std::string& /*token*/, const std::string& id) override {
        std::optional<RemoteJob> latest;
        for (JobRecord& attempt : home_.attempts_of({std::string(array_id(id))}, false))
            if (attempt.id == id && attempt.partition == partition_) latest = RemoteJob{std::move(attempt)};
        return latest;
    }

    void cancel(const std::string& id) override {
        const Queue queue = home_.queue();
        const auto job = queue.find(id);
        if (job != queue.end() && job->second.partition == partition_) ask_slurm({"scancel", "--quiet", id});
    }

private:
    std::string partition_;
    Cluster& home_;
};

} // namespace

std::unique_ptr<Target> make_target(const TargetConfig& config, Cluster& home) {
    if (config.kind == "ssh") return make_ssh_target(config);
    if (config.kind == "slurmrestd") return make_rest_target(config);
    if (config.kind == "aws-batch") return make_batch_target(config);
    return std::make_unique<PartitionTarget>(config.partition, home);
}

} // namespace sfit
