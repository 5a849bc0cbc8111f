#include "common/os/system.hpp"

#include "common/os/error.hpp"
#include "common/os/process.hpp"

#include <unistd.h>

#include <climits>
#include <cstring>
#include <ctime>
#include <random>

namespace sfit {

static std::string format_with(decltype(gmtime_r) split_up, Instant instant, const char* format) {
    const std::time_t seconds = instant.time_since_epoch().count();
    std::tm parts{};
    std::array<char, 40> text{};
    return {text.data(), std::strftime(text.data(), text.size(), format, split_up(&seconds, &parts))};
}

Instant now() { return std::chrono::floor<Seconds>(std::chrono::system_clock::now()); }

std::string format_instant(Instant instant) { return format_with(localtime_r, instant, "%F %T"); }

std::string format_utc(Instant instant, const char* format) { return format_with(gmtime_r, instant, format); }

std::optional<std::string> variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::string variable_or_empty(const char* name) { return variable(name).value_or(""); }

Words environment() {
    Words entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
    return entries;
}

std::string_view value_in(const Words& environment, std::string_view name) {
    for (std::string_view entry : environment)
        if (take_prefix(entry, name) && take_prefix(entry, "=")) return entry;
    return {};
}

std::vector<char*> pointers_to(const Words& words) {
    std::vector<char*> pointers;
    for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

/// A static program cannot load the name service, such as LDAP, that a cluster's accounts are in.
std::string user_name() {
    static const std::string name = [] {
        const char* program = access("/usr/bin/id", X_OK) == 0 ? "/usr/bin/id" : "id";
        const CommandResult result = run({.arguments = {program, "-un"}});
        return result.succeeded() ? std::string(trim(result.output)) : std::to_string(getuid());
    }();
    return name;
}

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

std::string current_directory() {
    std::array<char, PATH_MAX> path{};
    if (getcwd(path.data(), path.size()) == nullptr) throw Error("cannot find the current directory: {}", last_error());
    return path.data();
}

std::string own_executable() {
    std::array<char, PATH_MAX> path{};
    const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
    return {path.data(), length > 0 ? static_cast<size_t>(length) : 0};
}

bool inside_job() { return on_compute_node() || (variable("SLURM_JOB_ID") && !variable("SLURM_JOB_NODELIST")); }

bool on_compute_node() { return variable("SLURM_JOB_ID") && variable("SLURMD_NODENAME"); }

std::string random_token() {
    std::random_device random("/dev/urandom");
    return fmt::format("{:08x}{:08x}", random(), random());
}

std::string last_error() { return std::strerror(errno); }

} // namespace sfit
