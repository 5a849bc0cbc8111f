#include "agent/migration/trip_steps.hpp"

#include "agent/migration/trip_end.hpp"
#include "agent/retry/quotes.hpp"
#include "agent/retry/requeue.hpp"
#include "common/os/files.hpp"
#include "policy/slurm/pending_reason.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

namespace sfit {
namespace {

constexpr Seconds time_to_vanish = Minutes(2);
/// How long a target is searched for a submission that was never answered.
constexpr Seconds time_in_transit = Minutes(15);
constexpr Seconds longest_staging_trouble = Minutes(30);
constexpr Seconds longest_closing_trouble = std::chrono::days(7);
constexpr int most_lost_submissions = 3;

/// One trip's next steps. Each returns whether another can follow at once.
class TripSteps {
public:
    TripSteps(Round& round, Trip& trip)
        : round_(round), connections_(*round.tools.connections), trip_(trip),
          config_(present_settings(trip, round.tools.config.targets)) {
        for (Watch& watch : round.watches)
            if (watch.record.token == trip.submission) ref_ = {&watch, watch.find(trip.number)};
    }

    /// Returns whether the target answered.
    bool go_on() {
        const bool was_troubled = !trip_.trouble.empty();
        try {
            while (step()) trip_.trouble.clear();
            trip_.trouble.clear();
        } catch (const Rejected& error) {
            if (committing_) throw;
            if (has_left())
                note_trouble(error.what());
            else
                abandon(error.what(), true);
        } catch (const std::runtime_error& error) {
            if (committing_) throw;
            note_trouble(error.what());
        }
        const Instant since = trip_.trouble.empty() ? trip_.leg_began : trip_.troubled_since;
        trip_.next_look = now() + std::min<Seconds>((now() - since) / 10, Minutes(trip_.trouble.empty() ? 1 : 5));
        // One in place is looked at in every poll, which costs nothing, unless there is trouble.
        if (trip_.leg == Leg::in_place && trip_.trouble.empty()) trip_.next_look = {};
        if (trip_.leg != Leg::in_place || was_troubled || !trip_.trouble.empty()) put_trip(round_.store, trip_);
        return trip_.trouble.empty();
    }

private:
    Instant now() const { return round_.cluster.now(); }
    Target& target() { return connections_.target(config_); }
    RemoteTarget& remote() { return *target().remote(); }
    DownloadFolder downloads() const { return {ref_.watch->record.directory, trip_.token}; }
    std::string controls() const { return path_in(round_.store.paths().trips(), trip_.token); }
    bool has_left() const { return trip_.leg != Leg::staging && trip_.leg != Leg::staged; }

    /// A failure in here is the history's, and leaves what is in memory ahead of it.
    void commit(const std::function<void()>& work) {
        committing_ = true;
        round_.store.transact(work);
        committing_ = false;
    }

    bool enter(Leg leg, const std::string& news = "") {
        trip_.leg = leg;
        trip_.leg_began = now();
        commit([&] {
            put_trip(round_.store, trip_);
            if (!news.empty()) round_.tell(ref_, news);
        });
        return true;
    }

    bool abandon(const std::string& why, bool last_chance) {
        commit([&] { abandon_trip(round_, ref_, trip_, why, last_chance); });
        return true;
    }

    void note_trouble(const std::string& trouble) {
        const bool is_news = trip_.trouble.empty();
        if (is_news) trip_.troubled_since = now();
        trip_.trouble = trouble;
        const std::string text = fmt::format("{}: {}; trying again", config_.name, trouble);
        if (is_news && ref_.task != nullptr && ref_.task->trip == trip_.token) round_.tell(ref_, text);
        const Seconds lasted = now() - trip_.troubled_since;
        if (!has_left() && lasted >= longest_staging_trouble) abandon(trouble, true);
        if (trip_.leg != Leg::closing || lasted < longest_closing_trouble) return;
        round_.tools.log(
            fmt::format("{}: cannot tidy up after job {}: {}", config_.name, remote_name(trip_.token), trouble));
        trip_.leg = Leg::closed;
    }

    bool step() {
        if (!has_left() && (trip_.withdrawn || started_at_home()))
            return connections_.abandon_transfer(trip_.token) &&
                   abandon(trip_.withdrawn ? "it was withdrawn" : "it has left the queue at home", false);
        switch (trip_.leg) {
        case Leg::staging: return stage();
        case Leg::staged: return cancel_at_home() && submit();
        case Leg::submitting: return settle_doubt();
        case Leg::running: return look();
        case Leg::fetching: return fetch();
        case Leg::closing: return tidy_up();
        case Leg::in_place: return settle_unwatched();
        case Leg::closed: break;
        }
        return false;
    }

    bool started_at_home() const {
        const QueuedJob* job = round_.entry(*ref_.watch, *ref_.task);
        return trip_.was_pending && !trip_.cancel_sent && (job == nullptr || !job->pending());
    }

    bool stage() {
        round_.eventful = true;
        if (connections_.is_transferring(trip_.token)) return false; // packing walks all the inputs
        const auto work = [bundle = bundle_of(round_, ref_, trip_.token, trip_.limits),
                           folder = controls()](RemoteTarget& far) {
            replace_file(path_in(folder, control::script), bundle.script);
            replace_file(path_in(folder, control::launcher), bundle.launcher);
            far.stage(bundle, folder);
        };
        return connections_.transfer(trip_.token, config_, work) && enter(Leg::staged);
    }

    bool never_ran_at_home() const {
        if (!round_.site.has_accounting) return false;
        const std::string& id = ref_.task->slurm_id;
        const auto attempts = round_.cluster.attempts_of({std::string(array_id(id))}, false);
        return std::none_of(attempts.begin(), attempts.end(), [&](const JobRecord& attempt) {
            return attempt.id == id && attempt.submitted > ref_.task->handled_submit && attempt.state != "CANCELLED";
        });
    }

    /// A job that was pending at home must be gone from there before it exists anywhere else.
    bool cancel_at_home() {
        if (!trip_.was_pending || trip_.vacated) return true;
        const Task& task = *ref_.task;
        const QueuedJob* job = round_.entry(*ref_.watch, task);
        const bool cancelling = job != nullptr && job->pending();
        if (cancelling) {
            trip_.cancel_sent = true;
            enter(Leg::staged);
            round_.cluster.cancel({task.slurm_id});
            round_.read_queue();
            job = round_.entry(*ref_.watch, task);
        }
        if (job != nullptr && job->pending()) throw NoAnswer("cannot cancel the job at home");
        // An array's pending task leaves no trace when it is cancelled; one that ran would have.
        trip_.vacated = job != nullptr ? job->state == "CANCELLED" : cancelling || never_ran_at_home();
        if (trip_.vacated) return enter(Leg::staged, "it has given up its place in the queue at home");
        abandon("it has started at home", false);
        return false;
    }

    bool submit() {
        const JobBundle bundle = bundle_of(round_, ref_, trip_.token, trip_.limits);
        RemoteTarget& far = remote();
        trip_.outputs = bundle.outputs;
        bool logs_kept = false;
        commit([&] { logs_kept = keep_logs(round_, ref_); });
        if (!logs_kept) {
            settle(trip_, Seconds(0));
            return enter(Leg::closing);
        }
        enter(Leg::submitting);
        try {
            return adopt(far.submit(bundle));
        } catch (const NotSent&) {
            enter(Leg::staged);
            throw;
        } catch (const Rejected&) {
            enter(Leg::staged);
            throw;
        }
    }

    bool adopt(const std::string& id) {
        trip_.remote_id = id;
        return enter(Leg::running, fmt::format("it is job {} on {}", printable(id), config_.name));
    }

    bool fetch_files(const Words& outputs) {
        round_.eventful = true;
        return connections_.transfer(trip_.token, config_,
                                     [token = trip_.token, outputs, site = downloads()](RemoteTarget& far) {
                                         site.prepare();
                                         far.fetch(token, outputs, site.files(), site.scratch());
                                     });
    }

    /// Before the token is given up, its launcher is taken away, so that a job which comes late does no work.
    bool settle_doubt() {
        if (const Words ids = remote().find(trip_.token, trip_.decided); !ids.empty())
            return connections_.abandon_transfer(trip_.token) && adopt(ids[0]);
        round_.eventful = true;
        if (!trip_.in_doubt) {
            if (trip_.missing_since == Instant{}) trip_.missing_since = now();
            if (now() - trip_.missing_since < late_arrival) return false;
            remote().revoke(trip_.token);
            trip_.in_doubt = true;
            return enter(Leg::submitting);
        }
        // It may have run, and been forgotten.
        if (!fetch_files({})) return false;
        const auto id = downloads().control_line(control::job_id);
        downloads().clear();
        if (id) return adopt(*id);
        return abandon("its submission was never answered", ++ref_.task->lost_submissions >= most_lost_submissions);
    }

    std::string reason_to_give_up(const RemoteJob& job) const {
        if (job.record.state != "PENDING") return {};
        if (never_starts(job.reason)) return fmt::format("it would never start the job ({})", job.reason);
        if (now() - trip_.leg_began < config_.max_wait) return {};
        return fmt::format("the job waited there for {}", format_duration(config_.max_wait));
    }

    bool look() {
        auto job = target().poll(trip_.token, trip_.remote_id);
        if (!job) {
            if (trip_.missing_since < trip_.leg_began) trip_.missing_since = now();
            return now() - trip_.missing_since >= time_to_vanish && enter(Leg::fetching);
        }
        trip_.missing_since = {};
        if (job_has_ended(job->record.state)) {
            trip_.ending = std::move(job->record);
            trip_.reason = job->reason;
            downloads().clear();
            return enter(Leg::fetching);
        }
        if (std::string why = reason_to_give_up(*job); !why.empty() && trip_.given_up.empty()) {
            trip_.given_up = std::move(why);
            trip_.result.wait = now() - trip_.decided;
            enter(Leg::running);
        }
        if (!trip_.withdrawn && trip_.given_up.empty()) return false;
        round_.store.require_lease();
        target().cancel(trip_.remote_id);
        round_.eventful = true;
        return false;
    }

    bool fetch() {
        if (trip_.withdrawn && !trip_.trouble.empty()) {
            settle(trip_, trip_.ending ? trip_.ending->ended - trip_.ending->started : trip_.limits.time);
            trip_.keep_files = true;
            commit([&] {
                round_.conclude(ref_, TaskState::forgotten,
                                "withdrawn; its files are left in " + remote().address(trip_.token));
                enter(Leg::closing);
            });
            return true;
        }
        const bool may_have_results =
            !trip_.ending || trip_.ending->state == "COMPLETED" || trip_.ending->state == "TIMEOUT";
        if (!fetch_files(may_have_results ? trip_.outputs : Words{})) return false;
        const RemoteResult result = collect_result(round_, ref_, trip_, downloads(), remote().address(trip_.token));
        if (result.undelivered.empty()) downloads().clear();
        commit([&] { finish_trip(round_, ref_, trip_, result); });
        return true;
    }

    bool tidy_up() {
        if (!connections_.abandon_transfer(trip_.token)) return false;
        std::error_code ignored;
        std::filesystem::remove_all(controls(), ignored);
        const bool never_seen_to_end = !trip_.ending && (trip_.in_doubt || !trip_.remote_id.empty());
        for (const std::string& id : never_seen_to_end ? remote().find(trip_.token, trip_.decided) : Words{})
            target().cancel(id);
        if (never_seen_to_end && trip_.in_doubt && now() - trip_.leg_began < time_in_transit) return false;
        trip_.keep_files ? remote().revoke(trip_.token) : remote().discard(trip_.token);
        trip_.leg = Leg::closed;
        return false;
    }

    /// An attempt in a paid partition is settled when it is reviewed; this is for one that never is.
    bool settle_unwatched() {
        if (ref_.task != nullptr && !ref_.task->concluded() && ref_.task->trip == trip_.token) return false;
        if (ref_.task != nullptr && trip_.remote_id.empty()) {
            trip_.remote_id = ref_.task->slurm_id;
            enter(Leg::in_place);
        }
        if (trip_.withdrawn) target().cancel(trip_.remote_id);
        const bool known = round_.site.has_accounting && !trip_.remote_id.empty();
        const auto job = known ? target().poll(trip_.token, trip_.remote_id) : std::nullopt;
        if (job && !is_final(job->record.state)) return false;
        const bool ran = job && job->record.started >= trip_.decided - clock_skew;
        settle(trip_, !known ? trip_.limits.time : ran ? job->record.elapsed : Seconds(0));
        trip_.leg = Leg::closed;
        return false;
    }

    Round& round_;
    Connections& connections_;
    Trip& trip_;
    TargetConfig config_;
    TaskRef ref_{nullptr, nullptr}; ///< null once the watch has closed, which only a trip's last leg outlasts
    bool committing_ = false;
};

} // namespace

void advance_trips(Round& round) {
    // Many trips must not keep the next failure at home waiting until the controller forgets it.
    const Instant deadline = round.cluster.now() + Seconds(20);
    std::set<std::string> silent;
    for (Trip& trip : round.trips) {
        const Instant now = round.cluster.now();
        if (trip.leg == Leg::closed || now < trip.next_look || silent.contains(trip.target.name)) continue;
        if (now > deadline && !round.tools.connections->waits_for_transfers()) {
            round.eventful = true;
            return;
        }
        if (!TripSteps(round, trip).go_on()) silent.insert(trip.target.name);
    }
}

} // namespace sfit
