#include "agent/migration/trip_end.hpp"

#include "agent/retry/decide.hpp"
#include "agent/slurm/job_output.hpp"
#include "agent/store/run_table.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

/// Fills in what a target without Slurm's accounting does not tell.
JobRecord completed_record(const Trip& trip, const DownloadFolder& downloads) {
    const auto status = parse_integer(downloads.control_line(control::status).value_or(""));
    JobRecord record = trip.ending.value_or(JobRecord{});
    if (!trip.ending && status) record.state = *status == 0 ? "COMPLETED" : "FAILED";
    if (record.limits.time == Seconds(0)) record.limits = trip.limits;
    if (!record.steps.empty()) return record;
    record.elapsed = record.started == Instant{} ? Seconds(0) : std::max(record.ended - record.started, Seconds(0));
    record.exit_code = static_cast<int>(status.value_or(0));
    record.signal = status || record.state != "FAILED" ? 0 : 9;
    StepRecord& batch = record.steps.emplace_back();
    batch.name = "batch";
    batch.state = !status ? "CANCELLED" : *status == 0 ? "COMPLETED" : "FAILED";
    return record;
}

Run remote_run(TaskRef ref, const Trip& trip, const RemoteResult& result) {
    Run run = run_of(result.record, result.diagnosis.run_ending(), Site{}.memory);
    run.id = ref.watch->id_of(*ref.task);
    run.job = ref.watch->record.job;
    run.job.array_size = 1;
    run.job.partition = "@" + trip.target.name;
    run.job.submitted = trip.decided;
    if (ref.task->cpus > 0) run.job.cpus = ref.task->cpus;
    if (run.granted.memory) run.peak = run.peak * (trip.limits.memory / run.granted.memory);
    run.granted = trip.limits;
    run.started = std::max(run.started, trip.decided);
    run.ended = run.started + run.elapsed;
    run.attempt = ref.task->attempt;
    return run;
}

void close_trip(Round& round, Trip& trip) {
    trip.leg = Leg::closing;
    trip.leg_began = round.cluster.now();
    put_trip(round.store, trip);
}

/// The same journey under a new token, for the price that has just been released.
void restart_trip(Round& round, TaskRef ref, const Trip& lost) {
    Trip& trip = round.trips.emplace_back(lost);
    trip.token = ref.task->trip = random_token();
    trip.leg = Leg::staging;
    trip.leg_began = round.cluster.now();
    trip.in_doubt = false;
    trip.missing_since = {};
    put_trip(round.store, trip);
    round.save(ref);
}

void decide_again(Round& round, TaskRef ref, const Run& run, const Diagnosis& diagnosis) {
    ref.task->limits = run.granted;
    if (!ref.watch->record.appends_to_log) ref.task->logs = ref.task->home_logs;
    decide_failures(round, {{ref, round.failed_entry(ref), run, diagnosis}});
}

} // namespace

RemoteResult collect_result(const Round& round, TaskRef ref, const Trip& trip, const DownloadFolder& downloads,
                            const std::string& address) {
    RemoteResult home{.record = completed_record(trip, downloads)};
    const auto log = read_log_tails(downloads.logs());
    home.diagnosis = diagnose(home.record, log.value_or(""), round.tools.signatures);
    if (!trip.reason.empty() && trip.reason != "None")
        home.diagnosis.evidence.push_back(fmt::format("{} says: {}", trip.target.name, printable(trip.reason)));
    const Ending ending = home.diagnosis.ending;
    if (!downloads.control_line(control::job_id) && (ending == Ending::failed || !trip.given_up.empty())) {
        const std::string said = trim(log.value_or("")).empty() ? trip.reason : *log;
        home.target_fault = !trip.given_up.empty()
                                ? trip.given_up
                                : "it could not start the script: " + printable(trim(said).substr(0, 300));
        return home;
    }
    downloads.deliver_logs(ref.task->home_logs, ref.watch->record.appends_to_log);
    home.keep_files = ending == Ending::failed || ending == Ending::unknown;
    if (ending == Ending::completed) {
        try {
            const auto delivery = downloads.deliver_outputs(trip.outputs);
            home.notes.push_back(fmt::format("its log and {} came home", counted(delivery.files, "file")));
            if (!delivery.unmatched.empty())
                home.notes.push_back("it wrote nothing that matches " + printable(join(delivery.unmatched, ", ")));
            home.keep_files = trip.outputs.empty() || !delivery.unmatched.empty();
        } catch (const Rejected& error) {
            home.undelivered = error.what();
        }
    }
    if (home.keep_files) home.notes.push_back("its files are left in " + address);
    return home;
}

void finish_trip(Round& round, TaskRef ref, Trip& trip, const RemoteResult& result) {
    const JobRecord& record = result.record;
    const Diagnosis& diagnosis = result.diagnosis;
    settle(trip, trip.ending ? record.elapsed : trip.limits.time);
    if (!result.target_fault.empty() && !trip.withdrawn)
        return abandon_trip(round, ref, trip, result.target_fault, true);
    if (diagnosis.ending != Ending::cancelled) {
        if (record.started != Instant{}) trip.result.wait = std::max(record.started - trip.decided, Seconds(0));
        trip.result.delivered = diagnosis.ending != Ending::interrupted && diagnosis.ending != Ending::unknown;
    }
    trip.keep_files = result.keep_files;
    close_trip(round, trip);

    Words lines = result.notes;
    lines.insert(lines.begin(), fmt::format("{} charged {}", trip.target.name, format_money(trip.charge)));
    round.tell(ref, join(lines, "\n"));
    if (diagnosis.ending == Ending::unknown)
        return round.conclude(ref, TaskState::forgotten, trip.target.name + " does not say how it ended");
    const Run run = remote_run(ref, trip, result);
    if (trip.ending && diagnosis.ending != Ending::cancelled)
        round.learned |= store_run(round.store, run, {.token = trip.submission, .diagnosed = true});
    const std::string ending = fmt::format("attempt {} {}, after {} on {}", ref.task->attempt, diagnosis.summary,
                                           format_duration(run.elapsed), trip.target.name);
    if (!result.undelivered.empty())
        return round.conclude(ref, TaskState::failed, fmt::format("{}; but {}", ending, result.undelivered));
    ref.task->step_killed = diagnosis.ending == Ending::completed && diagnosis.step_ending;
    if (diagnosis.ending == Ending::completed) return round.conclude(ref, TaskState::completed, ending);
    if (diagnosis.ending == Ending::cancelled || trip.withdrawn)
        return round.conclude(ref, TaskState::cancelled, ending);
    round.tell(ref, fmt::format("{}\n{}", ending, join(diagnosis.evidence, "\n")));
    decide_again(round, ref, run, diagnosis);
}

void abandon_trip(Round& round, TaskRef ref, Trip& trip, const std::string& why, bool last_chance) {
    Task& task = *ref.task;
    const Trip before = trip;
    if (!trip.settled) settle(trip, Seconds(0));
    const bool at_home = trip.was_pending && !trip.vacated;
    if (!trip.withdrawn && (last_chance || !at_home)) trip.result.delivered = false;
    close_trip(round, trip);
    task.retry_core_hours -= trip.core_hours;
    if (last_chance) task.failed_targets.push_back(trip.target.name);
    round.tell(ref, fmt::format("it did not run on {}: {}", trip.target.name, why));
    if (trip.withdrawn) {
        const QueuedJob* job = at_home ? round.entry(*ref.watch, task) : nullptr;
        const bool lives_on = job != nullptr && !job->has_ended();
        return round.conclude(ref, at_home ? TaskState::forgotten : TaskState::cancelled,
                              task.no_retry + (lives_on ? "; it is still in the queue at home, unwatched" : ""));
    }
    if (trip.vacated && !last_chance) return restart_trip(round, ref, before);
    if (trip.was_pending) {
        task.state = at_home ? TaskState::watching : TaskState::resubmitting;
        task.target.clear();
        return round.save(ref);
    }
    task.attempt -= 1;
    const auto run = latest_run(round.store, trip.submission, ref.watch->id_of(task));
    if (!run) return round.conclude(ref, TaskState::failed, "not retried: " + why);
    decide_again(round, ref, *run, diagnosis_in_hindsight(run->ending));
}

void settle_in_place(Round& round, TaskRef ref, const JobRecord& attempt, Ending ending) {
    for (Trip& trip : round.trips) {
        if (trip.token != ref.task->trip || trip.leg != Leg::in_place) continue;
        const bool ran_there = attempt.partition == trip.target.partition && attempt.started != Instant{};
        settle(trip, ran_there ? attempt.elapsed : Seconds(0));
        if (ran_there && ending != Ending::cancelled)
            trip.result = {std::max(attempt.started - trip.decided, Seconds(0)), ending != Ending::interrupted};
        trip.leg = Leg::closed;
        put_trip(round.store, trip);
        round.tell(ref, fmt::format("{} charged {}", trip.target.name, format_money(trip.charge)));
    }
}

} // namespace sfit
