#include "agent/targets/aws/fargate.hpp"

#include "agent/targets/target.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// The mebibytes that go with a number of CPUs, from ResourceRequirement in Batch's API reference.
struct FargateRange {
    int cpus;
    std::int64_t least;
    std::int64_t most;
    std::int64_t step;
};

constexpr std::array fargate_ranges = std::to_array<FargateRange>({
    {1, 2 << 10, 8 << 10, 1 << 10},
    {2, 4 << 10, 16 << 10, 1 << 10},
    {4, 8 << 10, 30 << 10, 1 << 10},
    {8, 16 << 10, 60 << 10, 4 << 10},
    {largest_on_fargate.cpus, 32 << 10, largest_on_fargate.mebibytes, 8 << 10},
});

} // namespace

ContainerSize fargate_size(ContainerSize needed) {
    for (const FargateRange& range : fargate_ranges)
        if (needed.cpus <= range.cpus && needed.mebibytes <= range.most)
            return {range.cpus, std::max(range.least, (needed.mebibytes + range.step - 1) / range.step * range.step)};
    throw Rejected("Fargate gives a job at most {} CPUs and {}G of memory", largest_on_fargate.cpus,
                   largest_on_fargate.mebibytes >> 10);
}

} // namespace sfit
