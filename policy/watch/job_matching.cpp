#include "policy/watch/job_matching.hpp"

#include "policy/slurm/task_set.hpp"

#include <set>

namespace sfit {
namespace {

/// The last of the attempts that belong to the task, among all that ever had its id.
const JobRecord* latest_attempt(const Task& task, const std::vector<const JobRecord*>& attempts) {
    const auto distance = [&](const JobRecord* attempt) {
        return std::chrono::abs(attempt->submitted - task.first_submit);
    };
    auto attempt = std::ranges::min_element(attempts, [&](auto a, auto b) { return distance(a) < distance(b); });
    if (attempt == attempts.end() || distance(*attempt) > (task.seen ? Seconds(0) : clock_skew)) return nullptr;
    for (auto next = attempt + 1; next != attempts.end(); attempt = next++) {
        const bool requeued_by_us = (*attempt)->submitted <= task.handled_submit && (*attempt)->name == (*next)->name;
        if (!may_have_restarted((*attempt)->state) && !requeued_by_us && (*next)->submitted != (*attempt)->submitted)
            break;
    }
    return *attempt;
}

int restarts_before(const JobRecord& attempt, const Task& task, const std::vector<const JobRecord*>& attempts) {
    std::set<Instant> earlier; // a job that is resized has several rows
    for (const JobRecord* other : attempts)
        if (other->submitted >= task.first_submit - clock_skew && other->submitted < attempt.submitted)
            earlier.insert(other->submitted);
    return static_cast<int>(earlier.size());
}

} // namespace

const QueuedJob* job_of(const Queue& queue, const Watch& watch, const Task& task) {
    const auto found = queue.find(task.slurm_id);
    if (found == queue.end()) return nullptr;
    const QueuedJob& job = found->second;
    if (task.seen && job.restarts == 0) return job.submitted == task.first_submit ? &job : nullptr;
    // Jobs get renamed, and sites move them, but hardly both.
    const bool resembles = job.name == watch.record.job.identity.name || job.directory == watch.record.directory;
    const bool in_time = job.restarts > 0 || std::chrono::abs(job.submitted - task.first_submit) <= clock_skew;
    return resembles && in_time ? &job : nullptr;
}

void match_attempts(std::vector<StoppedTask>& tasks, const std::vector<JobRecord>& records, bool numbers_logs) {
    std::map<std::string, std::vector<const JobRecord*>> by_id;
    // Tasks that were cancelled before they started share one row, which may still name others too.
    std::map<std::string, std::vector<const JobRecord*>> shared_by_id;
    for (const JobRecord& record : records) {
        const size_t bracket = record.id.find('[');
        if (bracket == std::string::npos) by_id[record.id].push_back(&record);
        if (bracket == std::string::npos || record.state != JobState::cancelled) continue;
        for (const int index : parse_task_set(record.id.substr(bracket)).value_or(std::vector<int>{}))
            shared_by_id[record.id.substr(0, bracket) + std::to_string(index)].push_back(&record);
    }
    for (auto& [ref, queued, attempt] : tasks) {
        const Task& task = *ref.task;
        const JobRecord* found = latest_attempt(task, by_id[task.slurm_id]);
        if (found == nullptr && queued == nullptr) found = latest_attempt(task, shared_by_id[task.slurm_id]);
        if (found == nullptr) continue;
        attempt = *found;
        if (numbers_logs)
            attempt->restarts =
                queued != nullptr ? queued->restarts : restarts_before(*found, task, by_id[task.slurm_id]);
    }
}

std::vector<const QueuedJob*> first_attempts(const Queue& queue, const SubmissionRecord& record) {
    std::vector<const QueuedJob*> jobs;
    for (auto entry = queue.lower_bound(record.job_id); entry != queue.end() && entry->first.starts_with(record.job_id);
         ++entry) {
        const QueuedJob& job = entry->second;
        // Under --quiet sbatch printed no id.
        const bool named = record.job_id.empty()
                               ? job.name == record.job.identity.name && job.directory == record.directory
                               : array_id(job.id) == record.job_id;
        if (named && job.pending() && job.restarts == 0 &&
            std::chrono::abs(job.submitted - record.job.submitted) <= clock_skew)
            jobs.push_back(&job);
    }
    return jobs;
}

} // namespace sfit
