#include "tests/unit/fake_cluster.hpp"

#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"

#include <algorithm>

namespace sfit::test {
namespace {

constexpr Seconds fake_run_time{20};
constexpr Seconds fake_min_job_age{300};
constexpr Seconds fake_message_timeout{10};

std::string option_value(const Words& options, std::string_view prefix) {
    for (std::string_view option : options)
        if (take_prefix(option, prefix)) return std::string(option);
    return {};
}

} // namespace

std::string FakeCluster::create(const std::string& name, Mebibytes memory,
                                const std::function<void(FakeJob&)>& finish) {
    std::string id = std::to_string(next_id_++);
    const auto& tasks = works_by_name_.at(name);
    for (size_t task = 0; task < tasks.size(); ++task) {
        FakeJob job;
        job.id = job.raw_id = tasks.size() == 1 ? id : id + "_" + std::to_string(task);
        job.state = JobState::pending;
        job.partition = "p";
        job.name = name;
        job.submitted = job.eligible = now_;
        job.time_limit = Minutes(10);
        job.memory = memory;
        job.work = tasks[task];
        finish(job);
        jobs_[job.id] = job;
    }
    return id;
}

void FakeCluster::add_work(const std::string& name, const std::vector<Mebibytes>& needs,
                           const std::vector<size_t>& parents) {
    works_by_name_[name].clear();
    for (const Mebibytes need : needs) {
        works_by_name_[name].push_back(works.size());
        works.push_back({.need = need, .parents = parents});
    }
}

std::string FakeCluster::add_job(const std::string& name, const std::vector<Mebibytes>& needs, Mebibytes memory,
                                 const std::string& after_ok) {
    std::vector<size_t> parents;
    for (const auto& [id, job] : jobs_)
        if (array_id(id) == after_ok) parents.push_back(job.work);
    add_work(name, needs, parents);
    return create(name, memory, [&](FakeJob& job) {
        job.dependency = after_ok.empty() ? "" : "afterok:" + after_ok + "(unfulfilled)";
    });
}

void FakeCluster::cancel_as_user(const std::string& job_id) {
    // scancel leaves no trace on a job that has ended.
    for (auto& [id, job] : jobs_) {
        if (array_id(id) != job_id || job.has_ended()) continue;
        works[job.work].cancelled_by_user = true;
        end(job, JobState::cancelled);
    }
}

void FakeCluster::lose_state() {
    jobs_.clear();
    array_failed_.clear();
    next_id_ = first_id;
}

bool FakeCluster::is_idle() const {
    return delayed_.empty() && std::all_of(jobs_.begin(), jobs_.end(), [](const auto& entry) {
               return entry.second.has_ended() || contains(entry.second.dependency, "(failed)");
           });
}

bool FakeCluster::dependency_met(FakeJob& job) {
    Words open;
    for (const auto& term : parse_dependency(job.dependency).terms) {
        bool active = false;
        bool failed = term.failed;
        for (const auto& [id, parent] : jobs_) {
            if (id != term.job && array_id(id) != term.job) continue;
            active = active || !parent.has_ended() || is_completing(parent);
            failed = failed || (parent.has_ended() && parent.state != JobState::completed);
        }
        // An array stays failed whatever its tasks do later, and an id that is forgotten counts as met.
        failed = failed || array_failed_[term.job];
        if (term.failed || (failed && !active))
            open.push_back("afterok:" + term.job + "(failed)");
        else if (active)
            open.push_back("afterok:" + term.job + "(unfulfilled)");
    }
    job.dependency = join(open, ",");
    return open.empty();
}

void FakeCluster::end(FakeJob& job, JobState state) {
    if (job.state == JobState::running) --works[job.work].running;
    if (state != JobState::completed && task_index(job.id)) array_failed_[std::string(array_id(job.id))] = true;
    JobRecord& record = accounting_.emplace_back();
    record.state = job.state = state;
    record.ended = job.ended = now_;
    record.started = job.started;
    record.elapsed = job.started == Instant{} ? Seconds(0) : now_ - job.started;
    if (job.started == Instant{}) job.started = now_;
    record.id = record.raw_id = job.id;
    record.name = job.name;
    record.partition = job.partition;
    record.submitted = job.submitted;
    record.limits = {job.time_limit, job.memory};
    StepRecord& batch = record.steps.emplace_back();
    batch.name = "batch";
    batch.state = state;
    batch.elapsed = record.elapsed;
    batch.largest_task = std::min(job.memory, works[job.work].need);
}

void FakeCluster::start(Work& work, const std::string& id) {
    if (++work.running > 1 || work.completions > 0) violations.push_back(id + " ran twice");
    if (++work.starts > work.kills + 1) violations.push_back(id + " was retried twice for one failure");
    if (work.cancelled_by_user) violations.push_back(id + " ran after it was cancelled");
    for (const size_t parent : work.parents)
        if (works[parent].completions == 0) violations.push_back(id + " ran before its parent succeeded");
}

void FakeCluster::step(FakeJob& job) {
    Work& work = works[job.work];
    if (job.pending() && dependency_met(job) && job.reason.empty() && now_ >= job.eligible + queue_wait) {
        job.state = JobState::running;
        job.started = now_;
        start(work, job.id);
    } else if (job.state == JobState::running && now_ - job.started >= fake_run_time) {
        const bool fits = work.need <= job.memory;
        ++(fits ? work.completions : work.kills);
        end(job, fits ? JobState::completed : JobState::out_of_memory);
    }
}

void FakeCluster::advance(Seconds time) {
    for (const Instant until = now_ + time; now_ < until;) {
        now_ += Seconds(5);
        for (; !stalled && !delayed_.empty(); delayed_.pop_front()) delayed_.front()();
        for (auto& entry : jobs_) step(entry.second);
        std::erase_if(jobs_, [&](const auto& entry) {
            return entry.second.has_ended() && now_ - entry.second.ended > fake_min_job_age;
        });
    }
}

void FakeCluster::before_query() {
    ++queries;
    if (stalled) {
        advance(fake_message_timeout);
        throw NoAnswer("timed out");
    }
    if (happens(fault_rate / 2)) throw Killed{};
    if (happens(fault_rate / 2)) throw NoAnswer("no answer");
}

Reply FakeCluster::act(const std::function<Reply()>& action) {
    if (happens(fault_rate)) throw Killed{};
    if (happens(fault_rate)) return {Reply::unknown, "lost on the way there"};
    if (stalled) advance(fake_message_timeout);
    if (stalled || happens(fault_rate)) {
        delayed_.push_back(action);
        return {Reply::unknown, "timed out, to be carried out later"};
    }
    Reply reply = action();
    if (happens(fault_rate)) throw Killed{};
    return happens(fault_rate) ? Reply{Reply::unknown, "lost on the way back"} : reply;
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
            .limits_known = true,
            .requeue_delay = requeue_delay,
            .memory = {.sampling = Seconds(1), .page_cache = false}};
}

Queue FakeCluster::queue() {
    before_query();
    Queue queue(jobs_.begin(), jobs_.end());
    for (const auto& [id, job] : jobs_)
        if (is_completing(job)) queue[id].state = JobState::completing;
    return queue;
}

std::vector<JobRecord> FakeCluster::attempts_of(const Words& job_ids, bool /*with_sluid*/) {
    before_query();
    if (happens(fault_rate / 2)) accounting_back_ = now_ + Seconds(random() % 700);
    if (now_ < accounting_back_) throw NoAnswer("the database is down");
    std::vector<JobRecord> records;
    std::copy_if(accounting_.begin(), accounting_.end(), std::back_inserter(records), [&](const JobRecord& record) {
        return record.ended < now_ && std::find(job_ids.begin(), job_ids.end(), array_id(record.id)) != job_ids.end();
    });
    return records;
}

Reply FakeCluster::requeue(const Words& ids, bool hold) {
    return act_on(ids, [this, hold](FakeJob& job) {
        if (job.pending()) return false;
        if (is_completing(job)) violations.push_back(job.id + " was requeued while COMPLETING");
        if (job.state != JobState::out_of_memory)
            violations.push_back(job.id + " was requeued while " + std::string(name_of(job.state)));
        for (JobRecord& record : accounting_)
            if (record.id == job.id && record.submitted == job.submitted) record.state = JobState::requeued;
        job.state = JobState::pending;
        job.submitted = std::max(now_, job.submitted + Seconds(1));
        job.started = {};
        job.eligible = now_ + requeue_delay;
        if (hold) job.reason = "JobHeldUser";
        ++job.restarts;
        return true;
    });
}

Reply FakeCluster::update(const Words& ids, const JobUpdate& update) {
    return act_on(ids, [this, update](FakeJob& job) {
        if (!job.pending() || (refuses_updates && (update.memory || update.time))) return false;
        if (update.memory) job.memory = update.memory->size;
        if (update.time) job.time_limit = *update.time;
        if (update.start_soon) job.eligible = now_ + Seconds(2);
        if (update.dependency) job.dependency = *update.dependency;
        dependency_met(job);
        return true;
    });
}

Reply FakeCluster::release(const Words& ids) {
    return act_on(ids, [](FakeJob& job) {
        job.reason.clear();
        return !job.has_ended();
    });
}

Reply FakeCluster::cancel(const Words& ids) {
    return act_on(ids, [this](FakeJob& job) {
        if (job.pending() && job.restarts == 0 && array_id(job.id) != job.id)
            jobs_.erase(jobs_.find(job.id));
        else if (job.pending())
            end(job, JobState::cancelled);
        return true;
    });
}

Reply FakeCluster::submit(const SavedJob& /*job*/, const Words& overrides) {
    return act([=, this] {
        if (option_value(overrides, "--job-name=") == "sfit-away") {
            const std::string task = option_value(overrides, "--array=");
            const std::string id = std::to_string(next_id_++);
            FakeJob& job = jobs_[task.empty() ? id : id + "_" + task];
            job.id = task.empty() ? id : id + "_" + task;
            job.state = JobState::pending;
            job.reason = "JobHeldUser";
            job.comment = option_value(overrides, "--comment=");
            job.submitted = now_;
            return Reply{Reply::done, id};
        }
        return Reply{Reply::done,
                     create(option_value(overrides, "--job-name="),
                            parse_memory_option(option_value(overrides, "--mem=")).value(), [&](FakeJob& job) {
                                job.comment = option_value(overrides, "--comment=");
                                job.reason = holds(overrides, "--hold") ? "JobHeldUser" : "";
                                job.dependency = option_value(overrides, "--dependency=");
                            })};
    });
}

} // namespace sfit::test
