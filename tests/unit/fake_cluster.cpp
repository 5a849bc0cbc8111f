#include "tests/unit/fake_cluster.hpp"

#include "common/os/files.hpp"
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

std::string FakeCluster::create(const std::string& script, Mebibytes memory,
                                const std::function<void(FakeJob&)>& finish) {
    std::string id = std::to_string(next_id_++);
    const auto& tasks = works_by_name_.at(script);
    for (size_t task = 0; task < tasks.size(); ++task) {
        FakeJob job;
        job.id = tasks.size() == 1 ? id : id + "_" + std::to_string(task);
        job.raw_id = tasks.size() == 1 ? id : std::to_string(next_raw_id_++);
        job.state = JobState::pending;
        job.partition = "p";
        job.name = name_of_script(script);
        job.directory = works[tasks[task]].directory;
        job.appends = works[tasks[task]].appends;
        job.made_at = tick();
        job.has_record = tasks.size() == 1;
        job.submitted = job.eligible = now_;
        job.time_limit = Minutes(10);
        job.memory = memory;
        job.work = tasks[task];
        finish(job);
        if (job.state != JobState::none) jobs_[job.id] = job;
    }
    return id;
}

void FakeCluster::add_work(const std::string& name, const std::vector<Mebibytes>& needs,
                           const std::vector<size_t>& parents) {
    works_by_name_[name].clear();
    for (const Mebibytes need : needs) {
        works_by_name_[name].push_back(works.size());
        works.push_back(usual_work);
        works.back().need = need;
        works.back().parents = parents;
    }
}

std::string FakeCluster::add_job(const std::string& name, const std::vector<Mebibytes>& needs, Mebibytes memory,
                                 const std::string& after_ok) {
    std::vector<size_t> parents;
    for (const auto& [id, job] : jobs_)
        if (array_id(id) == after_ok) parents.push_back(job.work);
    add_work(name, needs, parents);
    for (size_t task = 0; dependency_type == "aftercorr" && task < parents.size(); ++task)
        work_of(name, task).parents = {works_by_name_.at(jobs_.at(after_ok + "_0").name)[task]};
    return create(name, memory, [&](FakeJob& job) {
        job.dependency = after_ok.empty() ? "" : dependency_type + ":" + after_ok + "(unfulfilled)";
    });
}

void FakeCluster::lose_state() {
    for (Work& work : works) work.running = 0;
    jobs_.clear();
    array_failed_.clear();
    next_id_ = first_id;
}

bool FakeCluster::is_idle() const {
    return delayed_.empty() && std::all_of(jobs_.begin(), jobs_.end(), [](const auto& entry) {
               return entry.second.has_ended() || !entry.second.dependency.empty();
           });
}

bool FakeCluster::dependency_met(FakeJob& job) {
    Words open;
    for (auto term : parse_dependency(job.dependency).terms) {
        const std::string printed = term.type + ":" + term.job;
        // Slurm meets `after` with a long delay only by forgetting the job.
        if (term.type == "after") {
            const std::string named = term.job.substr(0, term.job.find('+'));
            if (std::ranges::any_of(
                    jobs_, [&](const auto& entry) { return entry.first == named || array_id(entry.first) == named; }))
                open.push_back(printed + "(unfulfilled)");
            else
                works[job.work].out_of_sfits_reach = true;
            continue;
        }
        if (term.type == "aftercorr") term.job += job.id.substr(array_id(job.id).size());
        bool active = false;
        bool failed = term.failed;
        for (const auto& [id, parent] : jobs_) {
            if (id != term.job && array_id(id) != term.job) continue;
            active = active || !parent.has_ended() || is_completing(parent);
            failed = failed || (parent.has_ended() && parent.state != JobState::completed);
        }
        if (term.type == "afternotok") {
            if (term.failed || !(failed || array_failed_[term.job])) open.push_back(printed + "(failed)");
            continue;
        }
        // An array stays failed whatever its tasks do later, and an id that is forgotten counts as met.
        failed = failed || array_failed_[term.job];
        if (term.failed || (failed && !active))
            open.push_back(printed + "(failed)");
        else if (active)
            open.push_back(printed + "(unfulfilled)");
    }
    job.dependency = join(open, ",");
    return open.empty();
}

void FakeCluster::end(FakeJob& job, JobState state, int status) {
    if (job.state == JobState::running) --works[job.work].running;
    if (state != JobState::completed && task_index(job.id)) array_failed_[std::string(array_id(job.id))] = true;
    JobRecord& record = accounting_.emplace_back();
    record.state = job.state = state;
    record.ended = job.ended = now_;
    record.started = job.started;
    record.elapsed = job.started == Instant{} ? Seconds(0) : now_ - job.started;
    if (job.started == Instant{}) job.started = now_;
    record.id = job.id;
    record.raw_id = job.raw_id;
    record.name = job.name;
    record.partition = job.partition;
    record.submitted = job.submitted;
    record.limits = {job.time_limit, job.memory};
    record.node_list = job.host;
    if (record.started == Instant{}) return;
    StepRecord& batch = record.steps.emplace_back();
    batch.name = "batch";
    batch.state = state == JobState::timeout ? JobState::cancelled : state;
    batch.elapsed = record.elapsed;
    batch.largest_task = std::min(job.memory, works[job.work].need);
    if (state == JobState::failed) job.wait_status = (record.exit_code = status) << 8;
    if (state != JobState::out_of_memory || !polls_memory) return;
    record.state = job.state = JobState::failed;
    batch.state = JobState::cancelled;
    batch.by_order = true;
    record.signal = batch.signal = 9;
    batch.largest_task = job.memory * 0.5;
}

void FakeCluster::step(FakeJob& job) {
    const Work& work = works[job.work];
    const bool is_short = job.host == sick_node || (work.ends_segments_with_zero && work.segments == 0);
    if (job.pending() && dependency_met(job) && job.reason.empty() && now_ >= job.eligible + queue_wait)
        begin(job);
    else if (job.state == JobState::running && (is_short || now_ - job.started >= fake_run_time))
        finish(job);
}

void FakeCluster::finish(FakeJob& job) {
    Work& work = works[job.work];
    if (job.host == sick_node) {
        ++work.kills;
        work.met_sick_node = tick();
        if (!sick_node_is_silent) write_log(job, "cat: data: Stale file handle", false);
        return end(job, JobState::failed, 1);
    }
    if (work.fails_by_itself) return end(job, JobState::failed);
    const bool fits = work.need <= job.memory;
    ++(fits && work.segments == 0 && work.asks_for_runs == 0 ? work.completions : work.kills);
    if (fits && work.segments > 0) {
        --work.segments;
        for (const auto& [id, child] : jobs_)
            if (holds(works[child.work].parents, job.work) && !contains(child.dependency, "after:") &&
                last_whole_poll < std::max(child.made_at, job.made_at))
                works[child.work].out_of_sfits_reach =
                    works[child.work].out_of_sfits_reach || work.ends_segments_with_zero;
        return end(job, work.ends_segments_with_zero ? JobState::completed : JobState::timeout);
    }
    if (fits && work.asks_for_runs > 0) {
        --work.asks_for_runs;
        return end(job, JobState::failed, 75);
    }
    write_log(job, fits ? "done" : fmt::format("error: StepId={}.batch exceeded memory limit", job.raw_id), false);
    end(job, fits ? JobState::completed : JobState::out_of_memory);
}

void FakeCluster::place(FakeJob& job) {
    Words nodes{"n1", "n2", "n3"};
    std::erase_if(nodes, [&](const std::string& node) { return contains(job.excluded, node); });
    if (nodes.empty()) return violations.push_back(job.id + " had every node excluded");
    job.host = sick_node.empty() ? nodes.back() : nodes[random() % nodes.size()];
}

void FakeCluster::restart(FakeJob& job) {
    for (JobRecord& record : accounting_)
        if (record.id == job.id && record.submitted == job.submitted) record.state = JobState::requeued;
    job.state = JobState::pending;
    job.submitted = std::max(now_, job.submitted + Seconds(1));
    job.started = {};
    job.eligible = now_ + requeue_delay;
    job.made_at = tick();
    job.reason.clear();
    job.by_sfit = job.cancel_asked = job.held_by_sfit = job.held_by_owner = job.raised_by_owner = false;
    ++job.restarts;
}

void FakeCluster::maybe_slow() {
    if (slow_rate > 0 && happens(slow_rate)) advance(Seconds(5 * (1 + random() % 5)));
}

void FakeCluster::advance(Seconds time) {
    for (const Instant until = now_ + time; now_ < until;) {
        now_ += Seconds(5);
        for (; !stalled && !delayed_.empty(); delayed_.pop_front()) delayed_.front()();
        for (auto& entry : jobs_) step(entry.second);
        std::erase_if(jobs_, [&](const auto& entry) {
            return !stalled && entry.second.has_ended() && now_ - entry.second.ended > fake_min_job_age;
        });
    }
}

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
