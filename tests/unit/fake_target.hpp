#pragma once

#include "agent/targets/target.hpp"
#include "tests/unit/fake_cluster.hpp"

namespace sfit::test {

/// A remote cluster that runs a FakeCluster's works, with the same rate of faults.
struct FakeRemote {
    struct Folder {
        FakeCluster::Work* work = nullptr;
        bool has_launcher = false;
        std::map<std::string, std::string> files;
    };
    struct FarJob {
        std::string token;
        Mebibytes memory;
        Instant arrives; ///< it is not there before
        JobRecord record;
        FakeCluster::Work* work = nullptr; ///< once it has started
    };

    FakeCluster& home;
    Seconds queue_wait{0};
    bool loses_nodes = false;
    std::map<std::string, Folder> folders; ///< by token
    std::vector<FarJob> jobs;              ///< the index is the id

    /// Brings the jobs up to the cluster's clock.
    void advance();
    std::unique_ptr<Target> connect();
};

} // namespace sfit::test
