#include "agent/slurm/job_files.hpp"

#include "common/os/deadline.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/process.hpp"
#include "common/os/system.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <utility>

namespace sfit {
namespace {

/// Nothing if the work takes too long, or if earlier work under the same top folder has yet to return.
template <typename Work>
auto unless_hung(const std::string& path, Work work, Milliseconds patience = Seconds(5))
    -> std::optional<decltype(work())> {
    thread_local std::map<std::string, std::weak_ptr<char>> abandoned;
    const std::string top = path.substr(0, path.find('/', 1));
    if (const auto earlier = abandoned.find(top); earlier != abandoned.end() && !earlier->second.expired())
        return std::nullopt;
    keep_leases_alive();
    const auto running = std::make_shared<char>();
    auto result = within(patience, [running, work = std::move(work)] { return work(); });
    if (!result) abandoned[top] = running;
    return result;
}

/// Where the links lead; nothing if they pass through a device.
std::optional<std::string> final_target(std::string path) {
    constexpr int most_links = 40;
    for (int links = 0; links < most_links; ++links) {
        path = path_in(resolved_path(folder_of(path)), base_name(path));
        if (is_device(path)) break;
        std::error_code not_a_link;
        const std::string next = std::filesystem::read_symlink(path, not_a_link);
        if (not_a_link) return path;
        path = path_in(folder_of(path), next);
    }
    return std::nullopt;
}

LogFile read_log_now(const std::string& link) {
    constexpr off_t tail_size = log_tail_size;
    const auto path = final_target(link);
    struct stat status {};
    if (path && stat(path->c_str(), &status) != 0)
        return {errno == ENOENT && modified_at(folder_of(*path)) ? LogFile::missing : LogFile::out_of_sight};
    if (!path || !S_ISREG(status.st_mode)) return {LogFile::special};
    // Opening the file makes NFS fetch its current size.
    const Descriptor file(open(path->c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file) fstat(file.get(), &status);
    LogFile log{LogFile::regular, status.st_size, Instant(Seconds(status.st_mtime))};
    std::string tail(static_cast<size_t>(std::min(status.st_size, tail_size)), '\0');
    if (file && pread(file.get(), tail.data(), tail.size(), status.st_size - std::ssize(tail)) == std::ssize(tail))
        log.tail = std::move(tail);
    return log;
}

/// The last of NAME.attemptN, NAME.attemptN.2 and so on that exists, if any does, and the first that is free.
std::pair<std::string, std::string> kept_names(const std::string& path, int attempt) {
    std::string last;
    std::string next = fmt::format("{}.attempt{}", path, attempt);
    for (int copy = 2; modified_at(next); ++copy)
        last = std::exchange(next, fmt::format("{}.attempt{}.{}", path, attempt, copy));
    return {last, next};
}

/// Its new name; empty if there is no such file.
std::string set_log_aside(const std::string& link, int attempt) {
    const auto path = final_target(link);
    if (!path || !is_regular_file(*path)) return {};
    std::string target = kept_names(*path, attempt).second;
    if (std::rename(path->c_str(), target.c_str()) != 0) throw Error("cannot keep the log {}: {}", *path, last_error());
    return target;
}

/// The path itself if there is such a file, and otherwise what its wildcards match.
Words paths_matching(const std::string& directory, const std::string& pattern) {
    if (std::string path = path_in(directory, pattern); modified_at(path)) return {std::move(path)};
    std::string escaped;
    for (const char c : directory) (escaped += c == '/' ? "" : "\\") += c;
    glob_t found{};
    Words paths;
    if (glob(path_in(escaped, pattern).c_str(), 0, nullptr, &found) == 0)
        paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    return paths;
}

std::optional<FileState> state_now(const Words& paths, const Words& logs) {
    constexpr int most_entries = 100'000;
    FileState state{.fingerprint = 1, .exists = !paths.empty()};
    // A folder's own time would change with the logs in it, so only the other entries count.
    const auto add = [&](const std::string& entry) {
        struct stat status {};
        const auto is_log = [&](const std::string& log) { return entry == log || entry.starts_with(log + ".attempt"); };
        if (stat(entry.c_str(), &status) != 0) return errno == ENOENT;
        if (S_ISDIR(status.st_mode) || std::ranges::any_of(logs, is_log)) return true;
        state.fingerprint += fingerprint(
            fmt::format("{} {} {}.{}", entry, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
        state.changed = std::max(state.changed, Instant(Seconds(status.st_ctim.tv_sec)));
        return true;
    };
    int entries = 0;
    for (const std::string& link : paths) {
        const std::string path = resolved_path(link);
        if (!add(path)) return std::nullopt;
        std::error_code failure;
        if (!std::filesystem::is_directory(path, failure)) continue;
        constexpr auto through_links = std::filesystem::directory_options::follow_directory_symlink;
        for (std::filesystem::recursive_directory_iterator entry(path, through_links, failure), end;
             !failure && entry != end; entry.increment(failure))
            if (++entries > most_entries || !add(entry->path())) return std::nullopt;
        if (failure) return std::nullopt;
    }
    return state;
}

} // namespace

LogFile read_log(const std::string& path) {
    if (is_device(path)) return {LogFile::special};
    return unless_hung(path, [path] { return read_log_now(path); }).value_or(LogFile{});
}

Words tails_of(const Words& paths, Milliseconds patience) {
    Words tails;
    for (const std::string& path : paths)
        tails.push_back(read_logs({path}, patience).value_or(std::vector<LogFile>(1))[0].tail.value_or(""));
    return tails;
}

std::optional<std::vector<LogFile>> read_logs(const Words& paths, Milliseconds patience) {
    const auto work = [paths] {
        std::vector<LogFile> files;
        for (const std::string& path : paths)
            files.push_back(is_device(path) ? LogFile{LogFile::special} : read_log_now(path));
        return files;
    };
    return paths.empty() ? work() : unless_hung(paths[0], work, patience);
}

std::optional<LogFault> fault_of_log(const std::string& path, int release) {
    return unless_hung(path, [=] { return log_fault(folder_of(path), path, release); }).value_or(std::nullopt);
}

bool answers(const std::string& path) {
    return unless_hung(path, [path] { return modified_at(path); }).has_value();
}

bool is_text(std::string_view bytes) {
    // A log that two jobs have written may have a hole, which reads as zeros.
    const auto is_control = [](char c) { return c > 0 && c < ' ' && c != '\b' && c != '\x1b' && !is_space(c); };
    const auto written = std::ssize(bytes) - std::ranges::count(bytes, '\0');
    return bytes.empty() || 50 * std::ranges::count_if(bytes, is_control) < written;
}

Words set_logs_aside(const Words& paths, int attempt) {
    Words kept;
    for (const std::string& path : paths) {
        auto name = unless_hung(path, [path, attempt] { return set_log_aside(path, attempt); });
        if (!name) throw Error("cannot keep the log {}: its file system does not answer", path);
        if (!name->empty()) kept.push_back(std::move(*name));
    }
    return kept;
}

std::string kept_log(const std::string& path, int attempt) {
    return kept_names(final_target(path).value_or(path), attempt).first;
}

Words names_in(const std::string& folder) {
    try {
        return unless_hung(folder, [folder] { return list_folder(folder); }).value_or(Words{});
    } catch (const Error&) {
        return {};
    }
}

std::optional<FileState> state_of(const std::string& directory, const std::string& pattern, const Words& logs) {
    return unless_hung(path_in(directory, pattern),
                       [directory, pattern, logs] {
                           Words resolved;
                           for (const std::string& log : logs) resolved.push_back(resolved_path(log));
                           return state_now(paths_matching(directory, pattern), resolved);
                       })
        .value_or(std::nullopt);
}

bool is_gone(const std::string& directory) {
    return unless_hung(directory, [directory] { return access(directory.c_str(), F_OK) != 0 && errno == ENOENT; })
        .value_or(false);
}

} // namespace sfit
