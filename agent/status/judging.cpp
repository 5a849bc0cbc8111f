#include "agent/status/survey.hpp"

#include "agent/jobs/job_command.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/slurm/job_files.hpp"
#include "common/os/deadline.hpp"

namespace sfit {
namespace {

class Judge {
public:
    explicit Judge(Survey& survey) : survey_(survey) {}

    Deadline deadline; ///< of the present pass

    void diagnose(RecentJob& job) {
        constexpr size_t most_logs = 200;
        JobId id{job.id};
        std::map<int, RecentTask*> tasks;
        try {
            for (RecentTask& task : job.tasks)
                if (tasks.size() < most_logs && (task.standing == Standing::failed || is_doubted(job, task)))
                    tasks[task.number] = &task;
            for (const auto& [number, task] : tasks)
                if (number >= 0) id.tasks.push_back(number);
            // The id of a watched job may have been given to another since.
            const std::string token = job.tasks[0].task != nullptr ? job.record->token : "";
            if (std::ranges::all_of(tasks, [](const auto& entry) { return is_judged(*entry.second); })) return;
            for (auto& [number, diagnosis] : diagnose_job(command_, survey_.signatures(), id, token))
                if (RecentTask* task = tasks[number]; task != nullptr && !is_judged(*task))
                    judge_ending(*task, std::move(diagnosis), survey_.site);
        } catch (const Error&) {
            // What accounting shows of it stands.
        }
    }

    /// The same for a job that seems well, whose submission has not been looked up yet.
    void look_into(RecentJob& job) {
        if (deadline.has_passed() || std::ranges::count(job.tasks, Standing::completed, &RecentTask::standing) == 0)
            return;
        survey_.complete(job);
        diagnose(job);
    }

    /// Tasks that failed alike get the same answer, so a few stand for all.
    void advise(RecentJob& job) {
        constexpr size_t most_groups = 8;
        std::map<std::tuple<std::string, Diagnosis::Kind, Seconds, double>, std::vector<RecentTask*>> groups;
        for (RecentTask& task : job.tasks) {
            if (task.needs_attention() && task.standing != Standing::running)
                find_partitions(task, survey_.site, paid_partitions(survey_.config.targets));
            const bool is_held = task.task != nullptr && task.task->is_stopped;
            if (!task.failed_parent.job.empty() || is_held ||
                (task.standing == Standing::failed && !task.repeated_as) ||
                (task.standing == Standing::completed && task.needs_attention()))
                groups[{task.failed_parent.text(), is_held ? Diagnosis::never_started : task.diagnosis.kind,
                        task.larger.time, task.larger.memory.count}]
                    .push_back(&task);
        }
        size_t count = 0;
        for (const auto& [likeness, tasks] : groups) {
            if (++count > most_groups) break;
            JobId id = tasks[0]->failed_parent;
            if (id.job.empty())
                id = {job.id, tasks[0]->number >= 0 ? std::vector{tasks[0]->number} : std::vector<int>{}};
            id.tasks.resize(std::min<size_t>(id.tasks.size(), 1));
            const NextStep next = rehearse(id, *tasks[0]);
            for (RecentTask* task : tasks) task->next = next;
        }
    }

private:
    static bool is_judged(const RecentTask& task) { return task.task != nullptr && task.task->last; }

    /// A job that has completed is looked into if its owner asks, or if a glance at its logs shows an error.
    bool is_doubted(const RecentJob& job, const RecentTask& task) {
        if (task.standing != Standing::completed || task.task != nullptr || task.attempt == nullptr || task.dismissed)
            return false;
        if (survey_.asked != nullptr || task.needs_attention()) return true;
        const JobRecord& attempt = *task.attempt;
        LogPatterns patterns = job.record != nullptr ? patterns_of(*job.record) : LogPatterns{};
        if (job.record == nullptr) {
            if (task.queued == nullptr) return false;
            if (!details_) details_ = survey_.cluster.details();
            patterns = (*details_)[attempt.id].logs;
        }
        const Words paths = log_paths(patterns, job.record != nullptr ? job.record->directory : task.queued->directory,
                                      {attempt.id, attempt.raw_id, attempt.name, attempt.user, attempt.node_list});
        if (patterns.output.empty() || deadline.has_passed()) return false;
        return survey_.signatures().read(tails_of(paths, Milliseconds(300))).error.ends_log();
    }

    /// The plain command, or else one for an edited script, or else one that names a limit, or a partition too.
    NextStep rehearse(const JobId& id, const RecentTask& task) {
        const Resources& larger = task.larger;
        if (!model_) model_ = load_model(survey_.store->paths());
        const auto refusal_of = [&](const RetryRequest& request) {
            return rehearse_retry(command_, {*model_, survey_.signatures(), connections_}, request, id);
        };
        if (task.standing == Standing::completed)
            return {refusal_of({.force = true}) == ""                   ? std::optional(Words{"--force"})
                    : refusal_of({.edited = true, .force = true}) == "" ? std::optional(Words{"--force", "--edited"})
                                                                        : std::nullopt};
        const auto refusal = refusal_of({});
        if (!refusal || refusal->empty()) return {refusal ? std::optional(Words{}) : std::nullopt};
        if (refusal_of({.edited = true}) == "") return {Words{"--edited"}};
        const std::string memory = larger.memory ? format_memory_option(larger.memory) : "";
        const std::string time = larger.time > Seconds(0) ? format_duration(larger.time) : "";
        const Words move = task.partitions.empty() ? Words{} : Words{"-p", task.partitions[0]};
        if (larger != Resources{} && refusal_of({memory, time, move}) == "")
            return {time.empty() ? Words{"--mem", memory} : Words{"--time", time}, "", !move.empty()};
        return {.refusal = *refusal};
    }

    Survey& survey_;
    const Log quiet_ = [](const std::string& /*line*/) {};
    JobCommand command_{*survey_.store, survey_.cluster, survey_.config, survey_.site, quiet_, quiet_, [] {}};
    Connections connections_{survey_.cluster};
    std::optional<Model> model_;
    std::optional<std::map<std::string, JobDetails>> details_;
};

} // namespace

void judge_failures(Survey& survey, std::chrono::milliseconds time_for_each_pass) {
    constexpr int fewest_jobs = 5;
    if (survey.jobs.empty()) return;
    Judge judge(survey);
    const auto pass = [&](void (Judge::*step)(RecentJob&), const auto& is_due) {
        if (survey.asked != nullptr) return (judge.*step)(*survey.asked);
        judge.deadline = Deadline(time_for_each_pass);
        int count = 0;
        for (auto job = survey.jobs.rbegin(); job != survey.jobs.rend(); ++job)
            if (is_due(*job) && (++count <= fewest_jobs || !judge.deadline.has_passed())) (judge.*step)(*job);
    };
    const auto needs_attention = [](const RecentJob& job) { return job.leading_task().needs_attention(); };
    pass(&Judge::diagnose, needs_attention);
    if (survey.asked == nullptr && time_for_each_pass > Milliseconds(0))
        pass(&Judge::look_into, [&](const RecentJob& job) { return !needs_attention(job); });
    survey.find_runs_to_limit();
    pass(&Judge::advise, needs_attention);
}

} // namespace sfit
