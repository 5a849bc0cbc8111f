#include "common/state/spool.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "policy/history/similarity.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <fmt/core.h>

namespace sfit {
namespace {

constexpr size_t largest_record = 64 << 20;

std::string cuts_folder(const StatePaths& paths, std::uint64_t family) {
    return fmt::format("{}/{:016x}", paths.cuts(), family);
}

std::string cut_file(const StatePaths& paths, const SubmissionRecord& record) {
    return fmt::format("{}/{}-{}",
                       cuts_folder(paths, record.family != 0 ? record.family : family_key(record.job.identity)),
                       record.job.array_size, record.token);
}

std::string file_of(const StatePaths& paths, const SubmissionRecord& record) {
    return fmt::format("{}/{}-{}-{:.0f}-{}", paths.raises(), record.token, record.family, record.stake.core_seconds,
                       record.stake.shown);
}

constexpr size_t largest_retries_file = 64 << 20;

} // namespace

std::string spool_record(const StatePaths& paths, const SubmissionRecord& record) {
    // Names sort by time, and say whether the agent is needed.
    std::string path = fmt::format("{}/{}{}", paths.spool(), record_name(record), record.needs_agent() ? ".watch" : "");
    replace_file(path, encode(record));
    return path;
}

SubmissionRecord read_spooled(const std::string& path) {
    return decode<SubmissionRecord>(read_private_file(path, largest_record).value_or(""));
}

void note_cut(const StatePaths& paths, const SubmissionRecord& record) { replace_file(cut_file(paths, record), ""); }

void clear_cut(const StatePaths& paths, const SubmissionRecord& record) { remove_file(cut_file(paths, record)); }

int cuts_in_flight(const StatePaths& paths, std::uint32_t family) {
    std::int64_t count = 0;
    for (std::string_view name : list_folder(cuts_folder(paths, family)))
        count += parse_integer(take_until(name, '-')).value_or(1);
    return static_cast<int>(std::clamp<std::int64_t>(count, 0, 1 << 30));
}

void publish_gpu_move(const StatePaths& paths, std::uint64_t key, const GpuMove& move) {
    replace_file(fmt::format("{}/{:016x}", paths.gpus(), key), encode(move));
}

GpuMove read_gpu_move(const StatePaths& paths, std::uint64_t key) {
    try {
        const auto bytes = read_private_file(fmt::format("{}/{:016x}", paths.gpus(), key), largest_record);
        return bytes ? decode<GpuMove>(*bytes) : GpuMove{};
    } catch (const Error&) {
        return {}; // The job starts where its owner asked, and its retry writes the file again.
    }
}

void publish_followed(const StatePaths& paths, const std::string& job_id, const Followed& followed) {
    replace_file(path_in(paths.followed(), job_id),
                 followed.retried ? fmt::format("retried@{} {} .\n", followed.known_until.time_since_epoch().count(),
                                                join(followed.unfinished, " "))
                                  : "");
}

std::optional<Followed> read_followed(const StatePaths& paths, std::string_view job_id) {
    const auto text = all_digits(job_id)
                          ? read_private_file(fmt::format("{}/{}", paths.followed(), job_id), largest_record)
                          : std::nullopt;
    if (!text) return std::nullopt;
    const auto words = split_words(*text);
    // Without its full stop the list may be cut short, and a child would start too soon.
    if (words.size() < 2 || words.back() != ".") return Followed{};
    std::string_view moment = words[0];
    take_until(moment, '@');
    return Followed{true, Words(words.begin() + 1, words.end() - 1),
                    Instant(Seconds(parse_integer(moment).value_or(0)))};
}

void clear_followed(const StatePaths& paths, const std::string& job_id) {
    remove_file(path_in(paths.followed(), job_id));
}

std::string comment_mark(std::string_view token) { return fmt::format("[sfit:{}]", token); }

std::string_view mark_in(std::string_view comment) {
    comment.remove_prefix(std::min(comment.rfind("[sfit:"), comment.size()));
    take_until(comment, ':');
    return take_until(comment, ']');
}

std::string marked_comment(const std::string& comment, std::string_view token) {
    return comment + (comment.empty() ? "" : " ") + comment_mark(token);
}

const QueuedJob* marked_job(const Queue& queue, std::string_view token) {
    const std::string mark = comment_mark(token);
    for (const auto& [id, job] : queue)
        if (contains(job.comment, mark)) return &job;
    return nullptr;
}

void hold_stake(const StatePaths& paths, SubmissionRecord& record, const Stake& stake) {
    const std::string last = record.stake ? file_of(paths, record) : "";
    record.stake = stake;
    const std::string next = stake ? file_of(paths, record) : "";
    if (next == last) return;
    if (stake) replace_file(next, "");
    if (!last.empty()) remove_file(last);
}

Stake other_stakes(const StatePaths& paths, const SubmissionRecord& record) {
    constexpr std::int64_t most_jobs = 1 << 29;
    Stake total;
    for (std::string_view name : list_folder(paths.raises())) {
        if (take_until(name, '-') == record.token) continue;
        const auto next = [&] { return std::max<std::int64_t>(parse_integer(take_until(name, '-')).value_or(0), 0); };
        const bool is_of_family = next() == record.family;
        total.core_seconds += static_cast<double>(next());
        if (is_of_family)
            total.shown = static_cast<int>(std::min(total.shown + std::min(next(), most_jobs), most_jobs));
    }
    return total;
}

void release_stakes(const StatePaths& paths,
                    const std::function<bool(const std::string&, const std::string&)>& is_over) {
    for (const std::string& name : list_folder(paths.raises()))
        if (const std::string path = path_in(paths.raises(), name); is_over(name.substr(0, name.find('-')), path))
            remove_file(path);
}

std::string record_name(const SubmissionRecord& record) {
    const Job& job = record.job;
    std::string name = fmt::format("{}-{}", job.submitted.time_since_epoch().count(), record.token);
    if (!all_digits(record.job_id) || job.identity.application == 0) return name;
    return fmt::format("{}-{}-{}-{:x}-{:x}", name, record.job_id, job.array_size, job.identity.application,
                       job.identity.program);
}

std::optional<UnendedJob> unended_job_named(const std::string& name) {
    const auto parts = split(std::string_view(name).substr(0, name.find('.')), '-');
    if (parts.size() != 6 || !all_digits(parts[2])) return std::nullopt;
    const auto number = []<typename Number>(std::string_view text, Number value, int base) {
        std::from_chars(text.data(), text.data() + text.size(), value, base);
        return value;
    };
    return UnendedJob{.name = name,
                      .submitted = Instant(Seconds(number(parts[0], std::int64_t{0}, 10))),
                      .token = std::string(parts[1]),
                      .job_id = std::string(parts[2]),
                      .tasks = number(parts[3], 1, 10),
                      .application = number(parts[4], std::uint64_t{0}, 16),
                      .program = number(parts[5], std::uint64_t{0}, 16)};
}

std::vector<UnendedJob> unended_in(const std::string& folder) {
    std::vector<UnendedJob> jobs;
    for (const std::string& name : list_folder(folder))
        if (auto job = unended_job_named(name)) jobs.push_back(std::move(*job));
    return jobs;
}

std::vector<UnendedJob> unended_jobs(const StatePaths& paths) {
    // The spool is listed before the folder to which its records move, so that none is missed.
    std::vector<UnendedJob> jobs = unended_in(paths.spool());
    for (UnendedJob& job : unended_in(paths.unended())) jobs.push_back(std::move(job));
    std::ranges::sort(jobs, std::greater(), &UnendedJob::name);
    const auto is_repeat = [](const UnendedJob& a, const UnendedJob& b) { return a.name == b.name; };
    jobs.erase(std::unique(jobs.begin(), jobs.end(), is_repeat), jobs.end());
    return jobs;
}

void retire_spooled(const StatePaths& paths, const std::string& name) {
    const std::string spooled = path_in(paths.spool(), name);
    if (unended_job_named(name)) {
        make_folder(paths.unended());
        if (std::rename(spooled.c_str(), path_in(paths.unended(), name).c_str()) == 0) return;
    }
    remove_file(spooled);
}

std::uint64_t log_key(const SubmissionRecord& record) {
    const auto path_of = [&](const std::string& pattern) {
        return path_in(record.directory, pattern) + (contains(pattern, "%x") ? record.job.identity.name : "");
    };
    return fingerprint(path_of(record.output_pattern.empty() ? record.error_pattern : record.output_pattern));
}

void write_retries(const StatePaths& paths, const std::vector<RetryUnderWay>& retries) {
    const std::string text = retries.empty() ? "" : encode(retries);
    if (text == read_file(paths.retries(), largest_retries_file).value_or("")) return;
    text.empty() ? remove_file(paths.retries()) : replace_file(paths.retries(), text);
}

std::vector<RetryUnderWay> retries_like(const StatePaths& paths, const SubmissionRecord& record) {
    std::vector<RetryUnderWay> like;
    try {
        if (const auto bytes = read_private_file(paths.retries(), largest_retries_file))
            like = decode<std::vector<RetryUnderWay>>(*bytes);
    } catch (const Error&) {
        // The agent writes it again, and makes its own test before a retry.
    }
    std::erase_if(like, [&](const RetryUnderWay& retry) {
        return retry.work.command != record.work.command && retry.log != log_key(record);
    });
    for (RetryUnderWay& retry : like)
        std::erase_if(retry.tasks, [own = parse_task_set(record.array).value_or(std::vector{-1})](int task) {
            return !std::ranges::binary_search(own, task);
        });
    return like;
}

} // namespace sfit
