// How the fake cluster answers the agent, and the faults of those calls.
#include "tests/unit/fake_cluster.hpp"

#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/plan/saved_job.hpp"

#include <algorithm>

namespace sfit::test {
namespace {

constexpr Seconds fake_message_timeout{10};

std::string option_value(const Words& options, std::string_view prefix) {
    std::string value;
    for (std::string_view option : options)
        if (take_prefix(option, prefix)) value = option;
    return value;
}

/// Reads such as gpu:t4:2, or gpu:2.
void take_gres(std::string_view gres, int& count, std::string& type) {
    const auto parts = split(gres, ':');
    count = static_cast<int>(parse_integer(parts.back()).value_or(0));
    type = parts.size() > 2 ? parts[1] : "t4";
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
        for (const std::string& id : ids) {
            if (requests_per_second > 0 && ++requests_ % (5 * requests_per_second) == 0) advance(Seconds(5));
            if (const auto job = jobs_.find(id); job == jobs_.end() || !change(job->second))
                reply = {Reply::refused, "not in that state"};
        }
        return reply;
    });
    if (answer.kind == Reply::unknown) throw NoAnswer("{}", answer.text);
    return answer;
}

Site FakeCluster::site() {
    before_query();
    return {.cluster = "fake",
            .partitions = {{.name = "p", .is_default = true, .node_mebibytes = {node_mebibytes}}},
            .nodes = {{"p", "n[1-3]", {node_mebibytes}, 8, "gpu:t4:2,gpu:a100:2"}},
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

std::map<std::string, JobDetails> FakeCluster::details() {
    before_query();
    logs_asked_at_ = ticks_;
    std::map<std::string, JobDetails> details;
    for (const auto& [id, job] : jobs_) {
        const std::string pattern = job.name == "sfit-away" ? "/dev/null" : path_in(job.directory, job.log);
        JobDetails& own = details[id] = {{pattern, pattern}, job.excluded, {{"--partition=p"}}, job.eligible};
        if (job.gpus > 0) own.shape.options.push_back(fmt::format("--gres=gpu:{}:{}", job.gpu_type, job.gpus));
        if (job.pending()) own.shape = {own.shape.options, 1, 1, job.gpus};
    }
    return details;
}

std::map<std::string, RecordedJob> FakeCluster::recorded(const Words& job_ids) {
    std::map<std::string, RecordedJob> rows;
    for (const auto* jobs : {&recorded_, &jobs_})
        for (const auto& [id, job] : *jobs)
            if (job.saved && holds(job_ids, array_id(id)))
                rows[id] = {job.directory,
                            "sbatch " + join(arguments_of(*job.saved), " "),
                            {{"--partition=p"}, 0, 0, job.gpus, job.gpu_type},
                            job.eligible,
                            job.dependency.empty() ? "None" : "Dependency",
                            shapes_[id]};
    return rows;
}

std::optional<std::string> FakeCluster::script_of(const std::string& id) {
    const auto& jobs = jobs_.contains(id) || !keeps_scripts ? jobs_ : recorded_;
    const auto job = jobs.find(id);
    return job != jobs.end() && job->second.saved ? job->second.saved->script : std::nullopt;
}

std::optional<Words> FakeCluster::environment_of(const std::string& id) {
    const auto& jobs = jobs_.contains(id) ? jobs_ : recorded_;
    const auto job = jobs.find(id);
    if (!keeps_scripts || job == jobs.end() || !job->second.saved) return std::nullopt;
    return job->second.saved->environment;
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
        const bool is_wanted = job.has_ended() && work.retries < work.kills + work.asked_by_owner &&
                               !work.cancelled_by_user && work.completions == work.completions_redone;
        if (!holds(std::array{JobState::out_of_memory, JobState::failed, JobState::timeout}, job.state) && !is_wanted)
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
        if (job.pending() && refuses_updates && update.excluded) job.exclusion_refused = true;
        if (!job.pending() || (refuses_updates && (update.memory || update.time || update.excluded))) return false;
        if (update.memory && update.memory->size < job.memory && job.raised_by_owner)
            violations.push_back(job.id + " lost the memory that its owner gave it");
        job.has_record = true;
        if (update.memory) job.memory = update.memory->size;
        if (update.time) job.time_limit = *update.time;
        if (update.start_soon) job.eligible = now_ + Seconds(2);
        if (update.excluded) job.excluded = *update.excluded;
        if (update.dependency) job.dependency = *update.dependency;
        for (std::string_view setting : update.settings) {
            if (take_prefix(setting, "Dependency=")) job.dependency = setting;
            if (take_prefix(setting, "StdOut=")) job.log = setting;
        }
        dependency_met(job);
        return true;
    });
}

Reply FakeCluster::hold(const Words& ids) {
    check_action(ids, "held");
    return act_on(ids, [](FakeJob& job) {
        if (job.pending()) job.reason = "JobHeldUser";
        return !job.has_ended();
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

Reply FakeCluster::stop(const Words& ids) {
    check_action(ids, "stopped");
    return act_on(ids, [this](FakeJob& job) {
        if (job.state == JobState::running && !refuses_cancels) end(job, JobState::cancelled);
        return !refuses_cancels;
    });
}

Reply FakeCluster::kill(const Words& ids) {
    check_action(ids, "killed");
    return act_on(ids, [this](FakeJob& job) {
        if (job.state != JobState::running || refuses_cancels) return false;
        Work& work = works[job.work];
        if (work.hangs == 0) violations.push_back(job.id + " was killed while it worked");
        work.hangs = std::max(work.hangs - 1, 0);
        ++work.kills;
        end(job, JobState::failed, 0);
        accounting_.back().signal = job.wait_status = 9;
        return true;
    });
}

std::map<std::string, Sampled> FakeCluster::usage_of(const Words& raw_ids) {
    before_query();
    std::map<std::string, Sampled> usage;
    for (const auto& [id, job] : jobs_)
        if (job.state == JobState::running && holds(raw_ids, job.raw_id))
            usage[job.raw_id] = {works[job.work].hangs > 0 ? Seconds(0) : now_ - job.started};
    return usage;
}

Reply FakeCluster::submit(const SavedJob& saved, const Words& added) {
    if (holds(added, "--test-only")) return {};
    before_action();
    Words overrides = saved.options;
    overrides.insert(overrides.end(), added.begin(), added.end());
    const std::string named(value_in(saved.environment, "SSH_TTY"));
    const std::string script = works_by_name_.contains(named) ? named : option_value(overrides, "--job-name=");
    const auto copy = std::make_shared<const SavedJob>(saved);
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
        const std::string array = option_value(overrides, "--array=");
        const auto tasks = parse_task_set(array);
        const std::string gres = option_value(overrides, "--gres=");
        const size_t count =
            tasks && works_by_name_.at(script).size() > 1 ? tasks->size() : works_by_name_.at(script).size();
        const auto queued = std::ranges::count_if(jobs_, [](const auto& entry) { return !entry.second.has_ended(); });
        if (most_queued > 0 && static_cast<size_t>(queued) + count > most_queued)
            return Reply{Reply::refused, "QOSMaxSubmitJobPerUserLimit"};
        const Mebibytes memory = parse_memory_option(option_value(overrides, "--mem=")).value();
        return Reply{Reply::done, create(script, memory, [&](FakeJob& job) {
                         job.saved = copy;
                         job.throttle = static_cast<int>(parse_integer(array.substr(array.find('%') + 1)).value_or(0)) *
                                        (contains(array, "%") ? 1 : 0);
                         take_gres(gres.empty() ? value_in(copy->environment, "SBATCH_GRES") : gres, job.gpus,
                                   job.gpu_type);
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
