#include "agent/watch/looks.hpp"

#include "agent/learning/log_state.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "common/state/records.hpp"

#include <set>

namespace sfit {

Words logs_as_submitted(const QueuedJob& job, const SubmissionRecord& record) {
    static const std::string user = user_name();
    return log_paths(patterns_of(record), record.directory, {job.id, job.raw_id, job.name, user, job.host});
}

void find_shared_logs(std::vector<RunningJob>& jobs) {
    std::map<std::string_view, int> writers;
    for (const RunningJob& job : jobs)
        for (const std::string& path : job.logs) ++writers[path];
    for (RunningJob& job : jobs)
        job.shares_log = std::ranges::any_of(
            job.logs, [&](const std::string& path) { return writers[path] > 1 && !is_device(path); });
}

bool may_be_ended(Hang hang, const SubmissionRecord& record) {
    return hang == Hang::stalled || (hang == Hang::spinning && has_own_logs(record));
}

Looks::Looks(const StatePaths& paths, const std::string& name, const std::string& also)
    : path_(path_in(paths.looks(), name)) {
    for (const std::string& each : {name, also}) {
        try {
            const auto bytes = each.empty() ? std::nullopt : read_private_file(path_in(paths.looks(), each), 64 << 20);
            for (Look& look : bytes ? decode<std::vector<Look>>(*bytes) : std::vector<Look>{})
                if (Look& known = looks_[look.id];
                    std::pair(look.started, look.growths) > std::pair(known.started, known.growths))
                    known = std::move(look);
        } catch (const Error&) {
            // The looks start afresh.
        }
    }
}

Look& Looks::of(const std::string& raw_id, Instant started) {
    Look& look = looks_[raw_id];
    if (look.started != started) look = {raw_id, started};
    return look;
}

void Looks::read_logs_of(std::vector<RunningJob> jobs, const LogReader& reader, Instant now, Milliseconds time) {
    const Deadline deadline(time);
    std::ranges::stable_sort(jobs, {}, [&](const RunningJob& job) { return of(*job.queued).taken; });
    for (const RunningJob& job : jobs) {
        if (deadline.has_passed()) return;
        auto files = read_logs(job.logs, time / 2).value_or(std::vector<LogFile>{{}});
        if (std::ranges::count(files, LogFile::out_of_sight, &LogFile::kind) > 0) continue;
        Look& look = of(*job.queued);
        std::int64_t size = 0;
        for (LogFile& file : files) {
            // What an earlier job has left there says nothing of this one.
            if (file.modified < look.started - Seconds(1) && look.taken == Instant{}) file.tail.reset();
            size += file.size;
        }
        LogState state = size == look.size && look.taken != Instant{} ? LogState{} : state_of_logs(files, reader);
        if (job.shares_log) state = {.modified = state.modified};
        state.size = size;
        look.note(state, now);
    }
}

bool Looks::sample(std::vector<RunningJob>& jobs, Cluster& cluster, size_t most) {
    std::ranges::stable_sort(jobs, {}, [&](const RunningJob& job) { return of(*job.queued).sampled; });
    jobs.resize(std::min(jobs.size(), most));
    Words ids;
    for (const RunningJob& job : jobs) ids.push_back(job.queued->raw_id);
    const auto usage = ids.empty() ? std::map<std::string, Sampled>{} : cluster.usage_of(ids);
    for (const auto& [queued, logs, patience, shares_log] : jobs) {
        const auto found = usage.find(usage.contains(queued->id) ? queued->id : queued->raw_id);
        Look& look = of(*queued);
        if (found != usage.end()) look.note(found->second, cluster.now(), std::max(patience / 2, Seconds(1)));
        look.sampled = cluster.now();
    }
    return !usage.empty();
}

void Looks::save(const Queue& queue) const {
    std::vector<Look> kept;
    for (const auto& [id, job] : queue)
        if (const auto look = looks_.find(job.raw_id);
            look != looks_.end() && look->second.taken != Instant{} && !job.pending())
            kept.push_back(look->second);
    try {
        replace_file(path_, encode(kept));
    } catch (const Error&) {
        // The next look does without this one.
    }
}

} // namespace sfit
