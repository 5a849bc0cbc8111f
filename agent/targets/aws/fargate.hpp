#pragma once

#include <cstdint>

namespace sfit {

struct ContainerSize {
    int cpus = 1;
    std::int64_t mebibytes = 0;

    bool operator==(const ContainerSize&) const = default;
};

inline constexpr ContainerSize largest_on_fargate{16, 120 << 10};

/// Fargate has only certain pairs of CPUs and memory; this is the smallest that holds the job. Throws Rejected.
ContainerSize fargate_size(ContainerSize needed);

} // namespace sfit
