#include "wrapper/probe/job_cgroup.hpp"

#include "wrapper/probe/kernel_files.hpp"

namespace sfit {
namespace {

Mebibytes from_bytes(double bytes) { return {std::max(bytes, 0.0) / (1 << 20)}; }

} // namespace

std::optional<JobCgroup> JobCgroup::find(std::string_view membership, const std::string& mount) {
    JobCgroup cgroup;
    while (!membership.empty()) {
        std::string_view path = take_until(membership, '\n');
        take_until(path, ':');
        const std::string_view controllers = take_until(path, ':');
        // The job's own name in the path differs between releases, but a step's does not.
        const size_t step = path.rfind("/step_");
        if (step == std::string_view::npos) continue;
        const std::string folder = (mount + "/").append(controllers).append(path.substr(0, step));
        const auto names = split(controllers, ',');
        if (holds(names, "cpuacct")) cgroup.cpu_ = folder;
        if (holds(names, "memory") || (controllers.empty() && !cgroup.is_v1_)) cgroup.memory_ = folder;
        cgroup.is_v1_ = cgroup.is_v1_ || holds(names, "memory");
    }
    return !cgroup.memory_.empty() && cgroup.sample().memory ? std::optional(cgroup) : std::nullopt;
}

Sample JobCgroup::sample() const {
    if (is_v1_) return sample_v1();
    const auto number_in = [&](const char* file, const char* key = "") {
        return kernel_number(kernel_text(memory_ + file), key);
    };
    const std::string stat = kernel_text(memory_ + "/memory.stat");
    const auto bytes = [&](const char* key) { return kernel_number(stat, key); };
    // Shared memory is counted among the files.
    const double shared = bytes("shmem");
    const double resident = bytes("anon") + shared;
    const double kernel = bytes("kernel_stack") + bytes("pagetables") + bytes("slab_unreclaimable") + bytes("sock");
    return {.memory = from_bytes(resident + kernel + number_in("/memory.swap.current")),
            .least = from_bytes(resident),
            .cache = from_bytes(bytes("file") - shared + bytes("slab_reclaimable")),
            .working_cache = from_bytes(std::max(bytes("active_file"), bytes("file_mapped") - shared)),
            .kernel_peak = from_bytes(number_in("/memory.peak")),
            .cpu_time = Seconds(std::llround(number_in("/cpu.stat", "usage_usec") / 1e6))};
}

Sample JobCgroup::sample_v1() const {
    const std::string stat = kernel_text(memory_ + "/memory.stat");
    const auto bytes = [&](const char* key) { return kernel_number(stat, key); };
    const double shared = bytes("total_shmem");
    const double resident = bytes("total_rss") + shared;
    const double cpu_time = cpu_.empty() ? 0 : kernel_number(kernel_text(cpu_ + "/cpuacct.usage")) / 1e9;
    return {.memory = from_bytes(resident + bytes("total_swap")),
            .least = from_bytes(resident),
            .cache = from_bytes(bytes("total_cache") - shared),
            .working_cache = from_bytes(std::max(bytes("total_active_file"), bytes("total_mapped_file") - shared)),
            .kernel_peak = from_bytes(kernel_number(kernel_text(memory_ + "/memory.max_usage_in_bytes"))),
            .cpu_time = Seconds(std::llround(cpu_time))};
}

} // namespace sfit
