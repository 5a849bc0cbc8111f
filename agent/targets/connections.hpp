#pragma once

#include "agent/targets/target.hpp"

#include <future>

namespace sfit {

/// The connections to targets, and the transfers under way, from one poll to the next.
class Connections {
public:
    using Factory = std::function<std::unique_ptr<Target>(const TargetConfig&)>;

    explicit Connections(Factory factory) : factory_(std::move(factory)) {}
    explicit Connections(Cluster& home);

    Target& target(const TargetConfig& config);

    /// Asks again only once the last answer, or failure, is old.
    const Site& survey(const TargetConfig& config, Instant now);

    /// Runs `work` on a thread of its own, so that a large file holds up no other job. Call it again until it
    /// returns true, or throws what the work threw.
    bool transfer(const std::string& token, const TargetConfig& config, std::function<void(RemoteTarget&)> work);
    bool is_transferring(const std::string& token) const;
    /// Returns whether no transfer is under way any more.
    bool abandon_transfer(const std::string& token);

    /// For a program that makes only one poll.
    void wait_for_transfers() { patient_ = true; }
    bool waits_for_transfers() const { return patient_; }

private:
    struct Connection {
        std::unique_ptr<Target> target;
        Site site;
        std::exception_ptr failure;
        Instant fresh_until;
    };

    Factory factory_;
    std::map<std::string, Connection> connections_;
    std::map<std::string, std::future<void>> transfers_;
    bool patient_ = false;
};

} // namespace sfit
