#pragma once

#include "policy/base/measurement.hpp"

namespace sfit {

/// The cgroup in which Slurm keeps all of a job's steps on this node.
class JobCgroup {
public:
    /// From the text of /proc/self/cgroup. Nothing unless the job has one whose memory can be read.
    static std::optional<JobCgroup> find(std::string_view membership, const std::string& sysfs = "/sys");

    Sample sample() const;

private:
    Sample sample_v1() const;
    Sample sample_v2() const;
    Mebibytes working_cache(double active_bytes, double mapped_bytes, double refaulted_pages) const;

    std::string memory_;
    std::string cpu_; ///< in version 1, which has a tree for each controller
    bool is_v1_ = false;
    bool has_generations_ = false; ///< the kernel reclaims by its multi-generational LRU
};

} // namespace sfit
