#include "agent/migration/steps.hpp"

#include "agent/slurm/job_files.hpp"
#include "agent/store/run_table.hpp"
#include "agent/words/reasons.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

/// Fills in what a target without Slurm's accounting does not tell.
JobRecord completed_record(const Trip& trip, const DownloadFolder& downloads) {
    const auto status = parse_integer(downloads.control_line(control::status).value_or(""));
    JobRecord record = trip.ending.value_or(JobRecord{});
    if (!trip.ending && status) record.state = *status == 0 ? JobState::completed : JobState::failed;
    if (record.limits.time == Seconds(0)) record.limits = trip.limits;
    if (!record.steps.empty()) return record;
    record.elapsed = record.started == Instant{} ? Seconds(0) : std::max(record.ended - record.started, Seconds(0));
    record.exit_code = static_cast<int>(status.value_or(0));
    record.signal = status || record.state != JobState::failed ? 0 : 9;
    StepRecord& batch = record.steps.emplace_back();
    batch.name = "batch";
    batch.state = !status ? JobState::cancelled : *status == 0 ? JobState::completed : JobState::failed;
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

/// The same trip under a new token, for the price that has just been released.
void restart_trip(OpenTrips& trips, TaskRef ref, const Trip& lost) {
    Trip& trip = trips.all.emplace_back(lost);
    trip.token = ref.task->away.trip = random_token();
    trip.phase = Staging{};
    trip.in_doubt = false;
    trips.transition(trip, Staging{});
    trips.jobs.save(ref);
}

} // namespace

RemoteResult collect_result(TaskRef ref, const Trip& trip, const LogReader& signatures, const DownloadFolder& downloads,
                            const std::string& address) {
    const auto& [given_up, reason] = std::get<Fetching>(trip.phase);
    RemoteResult home{.record = completed_record(trip, downloads)};
    const Words texts = tails_of(downloads.logs());
    const std::string log = join(texts, "\n");
    home.diagnosis = diagnose(home.record, signatures.read(texts));
    if (!ref.task->logs.paths.empty()) home.diagnosis.log = ref.task->logs.paths.back();
    if (!reason.empty() && reason != "None")
        home.diagnosis.evidence.push_back(fmt::format("{} says: {}", trip.target.name, printable(reason)));
    const Ending ending = home.diagnosis.ending;
    if (!downloads.control_line(control::job_id) && (ending == Ending::failed || !given_up.empty())) {
        const std::string said = trim(log).empty() ? reason : log;
        home.target_fault =
            !given_up.empty() ? given_up : "it could not start the script: " + printable(trim(said).substr(0, 300));
        return home;
    }
    downloads.deliver_logs(ref.task->logs.paths, ref.watch->record.appends_to_log || ref.task->logs.shared);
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

void finish_trip(RetryDecider& decider, TaskRef ref, Trip& trip, const RemoteResult& result) {
    WatchedJobs& jobs = decider.jobs;
    const JobRecord& record = result.record;
    const Ending ending = result.diagnosis.ending;
    settle(trip, trip.ending ? record.elapsed : trip.limits.time);
    if (!result.target_fault.empty() && !trip.withdrawn)
        return abandon_trip(decider, ref, trip, result.target_fault, true);
    if (ending != Ending::cancelled) {
        if (record.started != Instant{}) trip.result.wait = std::max(record.started - trip.decided, Seconds(0));
        trip.result.delivered = ending != Ending::interrupted && ending != Ending::unknown;
    }
    decider.trips.transition(trip, Closing{result.keep_files});
    Words lines = result.notes;
    lines.insert(lines.begin(), fmt::format("{} charged {}", trip.target.name, format_money(trip.charge)));
    jobs.tell(ref, join(lines, "\n"));
    if (ending == Ending::unknown)
        return jobs.transition(ref, Forgotten{{{.text = trip.target.name + " does not say how it ended"}}});

    EndedAttempt attempt{ref, jobs.failed_entry(ref), remote_run(ref, trip, result), result.diagnosis};
    attempt.ran = trip.ending && ending != Ending::cancelled;
    attempt.target = trip.target.name;
    attempt.undelivered = result.undelivered;
    if (trip.withdrawn && ending != Ending::completed) attempt.diagnosis.become(Diagnosis::cancelled);
    decider.on_attempts_ended({attempt});
}

void abandon_trip(RetryDecider& decider, TaskRef ref, Trip& trip, const std::string& why, bool last_chance) {
    WatchedJobs& jobs = decider.jobs;
    Task& task = *ref.task;
    const Trip before = trip;
    if (!trip.settled) settle(trip, Seconds(0));
    const bool at_home = trip.home_job == HomeJob::pending || trip.home_job == HomeJob::cancel_sent;
    if (!trip.withdrawn && (last_chance || !at_home)) trip.result.delivered = false;
    decider.trips.transition(trip, Closing{});
    task.retry_core_hours -= trip.core_hours;
    if (last_chance) task.away.failed_targets.push_back(trip.target.name);
    jobs.tell(ref, fmt::format("it did not run on {}: {}", trip.target.name, why));

    if (trip.withdrawn) {
        const bool lives_on = at_home && jobs.entry(ref) != nullptr && !jobs.entry(ref)->has_ended();
        const Ended ended{
            lives_on ? StopReason{.text = describe(task.no_retry) + "; it is still in the cluster's queue, unwatched"}
                     : task.no_retry};
        return jobs.transition(ref, at_home ? TaskPhase(Forgotten{ended}) : Cancelled{ended});
    }
    if (trip.home_job == HomeJob::cancelled && !last_chance) return restart_trip(decider.trips, ref, before);
    if (trip.home_job != HomeJob::ended) {
        task.target.clear();
        return jobs.transition(ref, at_home ? TaskPhase(Watching{}) : Resubmitting{});
    }
    task.attempt -= 1;
    const auto run = latest_run(jobs.store, trip.submission, ref.watch->id_of(task));
    if (!run) return jobs.give_up(ref, {.text = why});
    task.limits = run->granted;
    task.last.become(run->ending == Ending::out_of_memory ? Diagnosis::out_of_memory
                     : run->ending == Ending::timeout     ? Diagnosis::out_of_time
                                                          : Diagnosis::requeued);
    decider.decide({ref, jobs.failed_entry(ref), *run, task.last});
}

} // namespace sfit
