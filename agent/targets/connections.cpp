#include "agent/targets/connections.hpp"

#include "agent/store/trip.hpp"
#include "common/os/process.hpp"

#include <algorithm>

namespace sfit {
namespace {

bool is_ready(const std::future<void>& transfer, Seconds patience = Seconds(0)) {
    return transfer.wait_for(patience) == std::future_status::ready;
}

} // namespace

Fleet::Fleet(Cluster& home) : factory_([&home](const TargetConfig& config) { return make_target(config, home); }) {}

Target& Fleet::target(const TargetConfig& config) {
    auto& target = berths_[encode(config)].target;
    if (!target) target = factory_(config);
    return *target;
}

const Site& Fleet::survey(const TargetConfig& config, Instant now) {
    Berth& berth = berths_[encode(config)];
    if (now >= berth.fresh_until) {
        try {
            berth.site = target(config).survey();
            berth.failure = nullptr;
        } catch (const Error&) {
            berth.failure = std::current_exception();
        }
        berth.fresh_until = now + Minutes(berth.failure ? 2 : 15);
    }
    if (berth.failure) std::rethrow_exception(berth.failure);
    return berth.site;
}

bool Fleet::transfer(const std::string& token, const TargetConfig& config, std::function<void(RemoteTarget&)> work) {
    constexpr long most_at_once = 4;
    auto running = transfers_.find(token);
    if (running == transfers_.end()) {
        if (std::count_if(transfers_.begin(), transfers_.end(), [](const auto& t) { return !is_ready(t.second); }) >=
            most_at_once)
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

bool Fleet::is_transferring(const std::string& token) const {
    const auto running = transfers_.find(token);
    return running != transfers_.end() && !is_ready(running->second);
}

bool Fleet::abandon_transfer(const std::string& token) {
    std::erase_if(transfers_, [&](const auto& entry) { return entry.first == token && is_ready(entry.second); });
    return !transfers_.contains(token);
}

} // namespace sfit
