#include "wrapper/probe/job_processes.hpp"

#include "common/os/files.hpp"
#include "wrapper/probe/kernel_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace sfit {
namespace {

/// The ids of this user's other processes, in order, so that parents mostly come first.
std::vector<std::int64_t> own_processes() {
    std::vector<std::int64_t> ids;
    const uid_t user = geteuid();
    for (const std::string& name : list_folder("/proc"))
        if (struct stat status{};
            all_digits(name) && stat(("/proc/" + name).c_str(), &status) == 0 && status.st_uid == user)
            ids.push_back(parse_integer(name).value_or(0));
    std::erase(ids, getpid());
    std::ranges::sort(ids);
    return ids;
}

/// Processes may share their pages, so only the largest of them is sure.
void add_process(Sample& sample, std::string_view status) {
    const auto size = [&](const char* key) { return Mebibytes{kernel_number(status, key) / 1024}; };
    const Mebibytes resident = size("RssAnon:") + size("RssShmem:");
    sample.memory = sample.memory + resident + size("VmSwap:");
    sample.least = std::max(sample.least, resident);
    sample.cache = sample.cache + size("RssFile:");
    sample.working_cache = std::max(sample.working_cache, size("RssFile:"));
    sample.kernel_peak = std::max(sample.kernel_peak, size("VmHWM:"));
}

} // namespace

bool JobProcesses::has_variables(const std::string& folder) const {
    const std::string text = kernel_text(folder + "/environ");
    const auto entries = split(text, '\0');
    return std::ranges::all_of(variables_, [&](const std::string& entry) { return holds(entries, entry); });
}

Sample JobProcesses::sample() {
    // Places in /proc/PID/stat, counted from after the program's name.
    enum Field : size_t { parent = 1, first_time = 11, last_time = 14, start = 19 };
    std::map<std::int64_t, Process> seen;
    Sample sample;
    std::int64_t ticks = 0;
    for (const std::int64_t id : own_processes()) {
        const std::string folder = "/proc/" + std::to_string(id);
        const std::string stat = kernel_text(folder + "/stat");
        const size_t name_end = stat.rfind(')') + 1;
        const auto fields = split_words(std::string_view(stat).substr(name_end));
        if (fields.size() <= start) continue;
        const auto number = [&](size_t field) { return parse_integer(fields[field]).value_or(0); };
        const auto has_member_parent = [&](const auto& processes) {
            const auto found = processes.find(number(parent));
            return found != processes.end() && found->second.is_member;
        };
        Process& process = seen[id] = {stat.substr(0, name_end).append(fields[start])};
        const auto before = seen_.find(id);
        const bool is_known = before != seen_.end() && before->second.identity == process.identity;
        process.is_member = id == script_ || has_member_parent(seen) || has_member_parent(seen_) ||
                            (is_known ? before->second.is_member : has_variables(folder));
        if (!process.is_member) continue;
        add_process(sample, kernel_text(folder + "/status"));
        for (size_t field = first_time; field <= last_time; ++field) ticks += number(field);
    }
    seen_ = std::move(seen);
    sample.cpu_time = Seconds(ticks / sysconf(_SC_CLK_TCK));
    return sample;
}

} // namespace sfit
