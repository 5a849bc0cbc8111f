#include "wrapper/sure_failures.hpp"

#include "common/os/files.hpp"
#include "common/os/programs.hpp"
#include "common/os/system.hpp"
#include "wrapper/deadline.hpp"
#include "wrapper/input_files.hpp"
#include "wrapper/notes.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace sfit {
namespace {

constexpr int first_release_making_log_folders = 2302;

struct LogFolder {
    std::string path;       ///< as far as it is known before the job starts
    bool names_job = false; ///< the rest has the job's id in it, and so cannot exist yet
};

LogFolder log_folder_of(std::string_view pattern, const std::string& directory, const std::string& job_name) {
    std::string known;
    if (contains(pattern, "\\")) return {directory};
    for (pattern = pattern.substr(0, pattern.rfind('/') + 1); contains(pattern, "%");) {
        known += take_until(pattern, '%');
        if (const bool is_name = take_prefix(pattern, "x"); is_name || take_prefix(pattern, "u")) {
            known += is_name ? job_name : user_name();
            continue;
        }
        const std::string rest = "%" + std::string(pattern);
        return {normal_path(directory, known.substr(0, known.rfind('/') + 1)),
                contains(rest, "%j") || contains(rest, "%J") || contains(rest, "%A")};
    }
    return {normal_path(directory, known += pattern)};
}

std::string warning_on_log(const LogFolder& folder, int release) {
    std::string existing = folder.path;
    while (!existing.empty() && !modified_at(existing)) existing.erase(existing.rfind('/'));
    const std::string_view fate = release == 0 ? "before Slurm 23.02 the job will fail" : "the job will fail";
    if (release < first_release_making_log_folders && existing != folder.path)
        return fmt::format("{0} at once, with no log: its log folder {1} does not exist here; run `mkdir -p {1}`", fate,
                           printable(shell_word(folder.path)));
    if (release < first_release_making_log_folders && folder.names_job)
        return fmt::format("{} at once, with no log: Slurm does not make a log folder for each job; "
                           "put the job's id in the file's name instead",
                           fate);
    if (existing.empty()) existing = "/";
    if (access(existing.c_str(), W_OK | X_OK) != 0)
        return fmt::format(
            "the job will fail at once, with no log: you cannot write to {} here; choose another --output",
            printable(existing));
    return {};
}

/// `env` finds its program on the job's PATH, which is this one unless --export says otherwise.
std::string warning_on_interpreter(std::string_view first_line, const std::string& directory, bool keeps_path) {
    const auto words = take_prefix(first_line, "#!") ? split_words(first_line) : std::vector<std::string_view>{};
    if (words.empty()) return {};
    std::string missing;
    if (access(path_in(directory, std::string(words[0])).c_str(), X_OK) != 0)
        missing = fmt::format("{} does not exist here", words[0]);
    else if (keeps_path && words[0].ends_with("/env") && words.size() == 2 &&
             words[1].find_first_of("/=") == std::string_view::npos && programs_on_path(std::string(words[1])).empty())
        missing = fmt::format("{} is not on your PATH", words[1]);
    return missing.empty() ? ""
                           : fmt::format("the job will fail at once: its interpreter {}; mend the script's first line",
                                         printable(missing));
}

/// A job that waits for another may count on that one to make its folders.
Words warnings_on_files(const Submission& submission, const SubmissionRecord& record, int release) {
    const bool checks_folders = record.dependency.empty();
    std::vector<LogFolder> folders;
    for (const std::string& pattern : {record.output_pattern, record.error_pattern})
        if (contains(pattern, "/") && !pattern.starts_with("/dev/") && !pattern.starts_with("/proc/") && checks_folders)
            folders.push_back(log_folder_of(pattern, record.directory, submission.job_name()));
    const bool in_container = submission.has("container") || submission.has("container-image");
    std::string first_line =
        submission.wrapped() || in_container ? "" : submission.script.substr(0, submission.script.find('\n'));
    const bool checks_directory = checks_folders && submission.has("chdir");
    const auto look = [folders, first_line, release, checks_directory, directory = record.directory,
                       keeps_path = !submission.has("export")] {
        Words warnings{warning_on_interpreter(first_line, directory, keeps_path)};
        if (checks_directory && !modified_at(directory)) {
            warnings.push_back(fmt::format(
                "the job will fail, or run in /tmp: its work folder {0} does not exist here; run `mkdir -p {0}`",
                printable(shell_word(directory))));
            return warnings;
        }
        for (const LogFolder& folder : folders)
            if (std::string warning = warning_on_log(folder, release); !holds(warnings, warning))
                warnings.push_back(std::move(warning));
        return warnings;
    };
    return within(std::chrono::milliseconds(200), look).value_or(Words{});
}

/// A filter may send a job that names no partition anywhere, and a reservation may lift limits.
std::string warning_on_request(const Submission& submission, const SubmissionRecord& record, const Site& site) {
    if ((site.has_filter && record.placement.partitions.empty()) || submission.has("reservation")) return {};
    Resources stated{.memory = submission.memory ? record.job.request.memory : Mebibytes{}};
    if (submission.time && !submission.has("time-min"))
        stated.time = *submission.time > Seconds(0) ? *submission.time : std::chrono::years(10);
    const bool may_spread = !submission.has("nodes") || contains(submission.get("nodes"), "-");
    const auto unmet = unmet_request(site, record.demand(stated), may_spread);
    return unmet ? fmt::format("the job will never start: {}; cancel it, and ask for less or for another partition",
                               describe(*unmet))
                 : "";
}

} // namespace

Words sure_failures(const Submission& submission, const SubmissionRecord& record, const Site& site) {
    Words warnings = warnings_on_files(submission, record, site.release);
    warnings.push_back(warning_on_request(submission, record, site));
    std::erase(warnings, "");
    return warnings;
}

} // namespace sfit
