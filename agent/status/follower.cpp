#include "agent/status/follower.hpp"

#include "common/os/error.hpp"
#include "common/os/system.hpp"
#include "policy/watch/bad_nodes.hpp"

#include <fmt/core.h>

#include <set>
#include <utility>

namespace sfit {

Follower::Follower(const Config& config, JobId id, void (*revive_agent)())
    : config_(config), id_(std::move(id)), revive_agent_(revive_agent) {
    if (!look()) throw Error("you have no job {} on this cluster; `sfit status` lists your jobs", id_.text());
}

bool Follower::look() {
    auto survey = std::make_unique<Survey>(config_);
    survey->look_at(id_.job, 0);
    if (survey->asked == nullptr && !survey->is_whole && !survey_)
        throw Error("job {} cannot be found now; try again when Slurm answers", id_.text());
    if (survey->asked != nullptr) survey->asked->keep_tasks_of(id_);
    const bool is_missing = survey->asked == nullptr || survey->asked->tasks.empty();
    looks_missed_ = is_missing && survey->is_whole ? looks_missed_ + 1 : 0;
    if (is_missing) return false;
    survey_ = std::move(survey);
    return true;
}

/// Empty unless each task that goes on is pending or running, so that only the queue can have news. Whether a failed
/// dependency is final depends on the agent, which the queue does not show.
std::string Follower::states_in_queue() const {
    const Queue queue = SlurmCluster("").queue();
    std::string states;
    for (const RecentTask& task : job().tasks) {
        if (!task.is_live()) continue;
        const auto found = task.queued != nullptr ? queue.find(task.queued->id) : queue.end();
        if (found == queue.end() || !found->second.live() || contains(found->second.dependency, "failed")) return {};
        const QueuedJob& own = found->second;
        // The reasons of a job that waits its turn change often, and mean the same.
        states += fmt::format("{} {} {} {} {};", own.id, name_of(own.state), own.restarts,
                              static_cast<int>(outlook_of(survey_->site, own).kind),
                              may_be_blocked(own.reason) ? own.reason : "");
    }
    return states;
}

void Follower::refresh() {
    constexpr Milliseconds shortest{1000};
    if (!next_look_.has_passed()) return;
    revive_agent_();
    try {
        const std::string states = states_in_queue();
        const bool has_changed = std::exchange(states_, states) != states;
        if (has_changed || states.empty()) look();
        pause_ = std::clamp<Milliseconds>(has_changed ? shortest : pause_ * 5 / 4, shortest,
                                          std::max<Milliseconds>(config_.longest_poll / 2, shortest));
    } catch (const Error&) {
        pause_ = config_.longest_poll;
    }
    next_look_ = Deadline(pause_);
}

bool Follower::is_over() const {
    // The other runs may go on for hours, but a bad node shows itself soon.
    constexpr Seconds time_to_blame = 2 * quick_failure + Minutes(1);
    const auto goes_on = [&](const RecentTask& task) {
        if (task.awaits_blame) return now() - task.since < time_to_blame;
        const bool is_stuck = task.outlook.kind == Outlook::never || !task.failed_parent.job.empty() ||
                              (task.task != nullptr && task.task->is_stopped);
        return task.is_live() && !(task.standing == Standing::blocked && is_stuck);
    };
    return is_lost() || (survey_->is_whole && std::ranges::none_of(job().tasks, goes_on));
}

bool Follower::has_completed() const {
    return std::ranges::count(job().tasks, Standing::completed, &RecentTask::standing) == std::ssize(job().tasks);
}

} // namespace sfit
