// How the fake cluster answers the agent, and the faults of those calls.
#include "tests/unit/fake_cluster.hpp"

#include "common/os/files.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>

namespace sfit::test {
namespace {

constexpr Seconds fake_message_timeout{10};

std::string option_value(const Words& options, std::string_view prefix) {
    for (std::string_view option : options)
        if (take_prefix(option, prefix)) return std::string(option);
    return {};
}

} // namespace

void FakeCluster::before_query() {
    ++queries;
    ++faults;
    maybe_slow();
    if (stalled) {
        advance(fake_message_timeout);
        throw NoAnswer("timed out");
    }
    if (happens(fault_rate / 2)) throw Killed{};
    if (happens(fault_rate / 2)) throw NoAnswer("no answer");
    --faults;
}

Reply FakeCluster::act(const std::function<Reply()>& action) {
    ++actions;
    ++faults;
    if (happens(fault_rate)) throw Killed{};
    if (happens(fault_rate)) return {Reply::unknown, "lost on the way there"};
    if (stalled) advance(fake_message_timeout);
    if (stalled || happens(fault_rate)) {
        delayed_.push_back(action);
        return {Reply::unknown, "timed out, to be carried out later"};
    }
    Reply reply = action();
    if (happens(fault_rate)) throw Killed{};
    maybe_slow();
    if (happens(fault_rate)) return {Reply::unknown, "lost on the way back"};
    --faults;
    return reply;
}

Reply FakeCluster::act_on(const Words& ids, const std::function<bool(FakeJob&)>& change) {
    Reply answer = act([=, this] {
        Reply reply;
        for (const std::string& id : ids)
            if (const auto job = jobs_.find(id); job == jobs_.end() || !change(job->second))
                reply = {Reply::refused, "not in that state"};
        return reply;
    });
    if (answer.kind == Reply::unknown) throw NoAnswer("{}", answer.text);
    return answer;
}

Site FakeCluster::site() {
    before_query();
    return {.cluster = "fake",
            .partitions = {{.name = "p", .is_default = true, .node_mebibytes = {node_mebibytes}}},
            .nodes = {{"p", "n[1-3]", {node_mebibytes}, 8}},
            .limits_known = true,
            .requeue_delay = requeue_delay,
            .memory = {.sampling = Seconds(1), .page_cache = false, .polled = polls_memory}};
}

Queue FakeCluster::queue() {
    before_query();
    Queue queue(jobs_.begin(), jobs_.end());
    for (const auto& [id, job] : jobs_)
        if (is_completing(job)) queue[id].state = JobState::completing;
    return queue;
}

std::map<std::string, LogPatterns> FakeCluster::logs() {
    before_query();
    logs_asked_at_ = ticks_;
    std::map<std::string, LogPatterns> logs;
    for (const auto& [id, job] : jobs_) {
        const std::string pattern = job.name == "sfit-away" ? "/dev/null" : path_in(job.directory, works[job.work].log);
        logs[id] = {pattern, pattern};
    }
    return logs;
}

std::map<std::string, QueuedChoice> FakeCluster::node_choices() {
    before_query();
    std::map<std::string, QueuedChoice> choices;
    for (const auto& [id, job] : jobs_) choices[id].excluded = job.excluded;
    return choices;
}

std::vector<JobRecord> FakeCluster::attempts_of(const Words& job_ids, bool /*with_sluid*/) {
    before_query();
    if (happens(fault_rate / 2)) accounting_back_ = now_ + Seconds(random() % 700);
    faults += now_ < accounting_back_ ? 1 : 0;
    if (now_ < accounting_back_) throw NoAnswer("the database is down");
    std::vector<JobRecord> records;
    std::copy_if(accounting_.begin(), accounting_.end(), std::back_inserter(records), [&](const JobRecord& record) {
        return record.ended < now_ && std::find(job_ids.begin(), job_ids.end(), array_id(record.id)) != job_ids.end();
    });
    return records;
}

Reply FakeCluster::requeue(const Words& ids, bool hold) {
    check_action(ids, "requeued");
    return act_on(ids, [this, hold](FakeJob& job) {
        if (job.pending() || refuses_requeues) return false;
        if (is_completing(job)) violations.push_back(job.id + " was requeued while COMPLETING");
        const Work& work = works[job.work];
        const bool ended_segment =
            job.state == JobState::timeout ||
            (job.state == JobState::completed && work.ends_segments_with_zero && work.completions == 0);
        if (job.state != JobState::out_of_memory && job.state != JobState::failed && !ended_segment)
            violations.push_back(job.id + " was requeued while " + std::string(name_of(job.state)));
        restart(job);
        job.by_sfit = true;
        job.logs_known_at = logs_asked_at_;
        job.held_by_sfit = hold;
        if (hold) job.reason = "JobHeldUser";
        return true;
    });
}

Reply FakeCluster::update(const Words& ids, const JobUpdate& update) {
    check_action(ids, "updated");
    return act_on(ids, [this, update](FakeJob& job) {
        if (!job.pending() || (refuses_updates && (update.memory || update.time || update.excluded))) return false;
        if (update.memory && update.memory->size < job.memory && job.raised_by_owner)
            violations.push_back(job.id + " lost the memory that its owner gave it");
        job.has_record = true;
        if (update.memory) job.memory = update.memory->size;
        if (update.time) job.time_limit = *update.time;
        if (update.start_soon) job.eligible = now_ + Seconds(2);
        if (update.excluded) job.excluded = *update.excluded;
        if (update.dependency) job.dependency = *update.dependency;
        dependency_met(job);
        return true;
    });
}

Reply FakeCluster::release(const Words& ids) {
    check_action(ids, "released");
    return act_on(ids, [](FakeJob& job) {
        job.reason.clear();
        return !job.has_ended();
    });
}

Reply FakeCluster::cancel(const Words& ids) {
    check_action(ids, "cancelled");
    return act_on(ids, [this](FakeJob& job) {
        if (refuses_cancels) return false;
        if (job.pending() && !job.has_record)
            jobs_.erase(jobs_.find(job.id));
        else if (job.pending())
            end(job, JobState::cancelled);
        return true;
    });
}

Reply FakeCluster::submit(const SavedJob& saved, const Words& overrides) {
    const std::string named = saved.script.value_or("#!").substr(2);
    const std::string script = works_by_name_.contains(named) ? named : option_value(overrides, "--job-name=");
    return act([=, this] {
        if (drops_submissions) return Reply{Reply::unknown, "not submitted"};
        if (option_value(overrides, "--job-name=") == "sfit-away") {
            const std::string task = option_value(overrides, "--array=");
            const std::string id = std::to_string(next_id_++);
            FakeJob& job = jobs_[task.empty() ? id : id + "_" + task];
            job.id = task.empty() ? id : id + "_" + task;
            job.state = JobState::pending;
            job.name = "sfit-away";
            job.has_record = task.empty();
            job.reason = "JobHeldUser";
            job.comment = option_value(overrides, "--comment=");
            job.submitted = now_;
            return Reply{Reply::done, id};
        }
        const auto tasks = parse_task_set(option_value(overrides, "--array="));
        const size_t count =
            tasks && works_by_name_.at(script).size() > 1 ? tasks->size() : works_by_name_.at(script).size();
        const auto queued = std::ranges::count_if(jobs_, [](const auto& entry) { return !entry.second.has_ended(); });
        if (most_queued > 0 && static_cast<size_t>(queued) + count > most_queued)
            return Reply{Reply::refused, "QOSMaxSubmitJobPerUserLimit"};
        const Mebibytes memory = parse_memory_option(option_value(overrides, "--mem=")).value();
        return Reply{Reply::done, create(script, memory, [&](FakeJob& job) {
                         job.comment = option_value(overrides, "--comment=");
                         job.held_by_sfit = holds(overrides, "--hold");
                         job.reason = job.held_by_sfit ? "JobHeldUser" : "";
                         job.dependency = option_value(overrides, "--dependency=");
                         job.excluded = option_value(overrides, "--exclude=");
                         job.appends = job.appends || holds(overrides, "--open-mode=append");
                         job.by_sfit = contains(job.comment, "[sfit:");
                         if (tasks && !holds(*tasks, task_index(job.id).value_or(0))) job.state = JobState::none;
                     })};
    });
}

} // namespace sfit::test
