#include "wrapper/probe/job_cgroup.hpp"

#include "wrapper/probe/kernel_files.hpp"

#include <unistd.h>

namespace sfit {
namespace {

Mebibytes from_bytes(double bytes) { return {std::max(bytes, 0.0) / (1 << 20)}; }

} // namespace

std::optional<JobCgroup> JobCgroup::find(std::string_view membership, const std::string& sysfs) {
    JobCgroup cgroup;
    cgroup.has_generations_ =
        (std::strtoul(kernel_text(sysfs + "/kernel/mm/lru_gen/enabled").c_str(), nullptr, 16) & 1U) != 0;
    while (!membership.empty()) {
        std::string_view path = take_until(membership, '\n');
        take_until(path, ':');
        const std::string_view controllers = take_until(path, ':');
        // The job's own name in the path differs between releases, but a step's does not.
        const size_t step = path.rfind("/step_");
        if (step == std::string_view::npos) continue;
        const std::string folder = (sysfs + "/fs/cgroup/").append(controllers).append(path.substr(0, step));
        const auto names = split(controllers, ',');
        if (holds(names, "cpuacct")) cgroup.cpu_ = folder;
        if (holds(names, "memory") || (controllers.empty() && !cgroup.is_v1_)) cgroup.memory_ = folder;
        cgroup.is_v1_ = cgroup.is_v1_ || holds(names, "memory");
    }
    return !cgroup.memory_.empty() && cgroup.sample().memory ? std::optional(cgroup) : std::nullopt;
}

Sample JobCgroup::sample() const {
    Sample sample = is_v1_ ? sample_v1() : sample_v2();
    if (has_generations_) sample.unsorted_cache = sample.cache;
    return sample;
}

/// With generations, a page that was evicted can come back as active on being read just once.
Mebibytes JobCgroup::working_cache(double active_bytes, double mapped_bytes, double refaulted_pages) const {
    const double refaulted_bytes = has_generations_ ? refaulted_pages * getpagesize() : 0;
    return from_bytes(std::max(active_bytes - refaulted_bytes, mapped_bytes));
}

Sample JobCgroup::sample_v2() const {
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
            .working_cache = working_cache(bytes("active_file"), bytes("file_mapped") - shared,
                                           kernel_number(stat, "workingset_refault_file")),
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
            .working_cache = working_cache(bytes("total_active_file"), bytes("total_mapped_file") - shared,
                                           kernel_number(stat, "total_workingset_refault_file")),
            .kernel_peak = from_bytes(kernel_number(kernel_text(memory_ + "/memory.max_usage_in_bytes"))),
            .cpu_time = Seconds(std::llround(cpu_time))};
}

} // namespace sfit
