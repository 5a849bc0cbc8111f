#include "agent/targets/connections.hpp"

#include "agent/store/trip.hpp"
#include "common/os/process.hpp"

#include <algorithm>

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

std::unique_ptr<Target> make_target(const TargetConfig& config, Cluster& home) {
    if (config.kind == "ssh") return make_ssh_target(config);
    if (config.kind == "slurmrestd") return make_rest_target(config);
    if (config.kind == "aws-batch") return make_batch_target(config);
    return std::make_unique<PartitionTarget>(config.partition, home);
}

bool is_ready(const std::future<void>& transfer, Seconds patience = Seconds(0)) {
    return transfer.wait_for(patience) == std::future_status::ready;
}

} // namespace

Connections::Connections(Cluster& home)
    : factory_([&home](const TargetConfig& config) { return make_target(config, home); }) {}

Target& Connections::target(const TargetConfig& config) {
    auto& target = connections_[encode(config)].target;
    if (!target) target = factory_(config);
    return *target;
}

const Site& Connections::survey(const TargetConfig& config, Instant now) {
    Connection& connection = connections_[encode(config)];
    if (now >= connection.fresh_until) {
        try {
            connection.site = target(config).survey();
            connection.failure = nullptr;
        } catch (const Error&) {
            connection.failure = std::current_exception();
        }
        connection.fresh_until = now + Minutes(connection.failure ? 2 : 15);
    }
    if (connection.failure) std::rethrow_exception(connection.failure);
    return connection.site;
}

bool Connections::transfer(const std::string& token, const TargetConfig& config,
                           std::function<void(RemoteTarget&)> work) {
    constexpr long most_at_once = 4;
    auto running = transfers_.find(token);
    if (running == transfers_.end()) {
        if (std::ranges::count_if(transfers_, [](const auto& t) { return !is_ready(t.second); }) >= most_at_once)
            return false;
        auto own = [target = factory_(config), work = std::move(work)] { work(*target->remote()); };
        running = transfers_.emplace(token, std::async(std::launch::async, std::move(own))).first;
        for (int seconds = 0; (patient_ || seconds < 3) && !is_ready(running->second, Seconds(1)); ++seconds)
            keep_leases_alive();
    }
    if (!is_ready(running->second)) return false;
    transfers_.extract(running).mapped().get();
    return true;
}

bool Connections::is_transferring(const std::string& token) const {
    const auto running = transfers_.find(token);
    return running != transfers_.end() && !is_ready(running->second);
}

bool Connections::abandon_transfer(const std::string& token) {
    std::erase_if(transfers_, [&](const auto& entry) { return entry.first == token && is_ready(entry.second); });
    return !transfers_.contains(token);
}

} // namespace sfit
