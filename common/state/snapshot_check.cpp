#include "common/state/snapshot_check.hpp"

#include <algorithm>

namespace sfit {
namespace {

// Each comparison is false for a NaN.
bool is_amount(double value) { return value >= 0 && value < 1e60; }
bool is_share(double value) { return value >= 0 && value <= 1; }
bool is_span(Seconds span) { return span >= Seconds(0) && span < Seconds(std::int64_t{1} << 52); }
bool is_date(Instant instant) {
    return instant > Instant(std::chrono::days(-2)) && instant < Instant(Seconds(std::int64_t{1} << 53));
}
bool is_ending(Ending ending) { return ending >= Ending::completed && ending <= Ending::unknown; }

bool all(const auto& items, const auto& test) { return std::all_of(items.begin(), items.end(), test); }

bool sound_mean(const FadingMean& mean) { return is_amount(std::abs(mean.value)) && is_amount(mean.count); }
bool sound_rate(const FadingMean& mean) { return is_share(mean.value) && is_amount(mean.count); }

bool sound_job(const PastJob& past) {
    const auto sound_proof = [](const Proof& proof) {
        const Evidence& need = proof.need;
        return need.lower <= need.upper && (!need.measured || need.upper > 0) && (!need.killed || need.lower > 0) &&
               (!need.is_bounded() || is_amount(need.upper)) &&
               all(std::array{need.lower, need.amount(), proof.granted, proof.sufficed, proof.retrying}, is_amount);
    };
    const Job& job = past.job;
    return job.cpus > 0 && is_span(job.request.time) && is_date(job.submitted) && is_date(past.ended) &&
           is_ending(past.ending) &&
           all(std::array{job.request.memory.count, job.identity.input_bytes, past.busy_cores}, is_amount) &&
           sound_proof(past.proof.time) && sound_proof(past.proof.memory);
}

bool sound_trace(const Trace& trace) {
    return is_date(trace.submitted) && is_date(trace.ended) && is_ending(trace.ending) && is_amount(trace.time_share) &&
           trace.completed_runs >= 0;
}

bool sound_ledger(const Ledger& ledger) {
    const auto sound_habits = [](const Habits& h) {
        return sound_mean(h.log_share) && sound_mean(h.reservation) && h.reservation.value >= 0 &&
               sound_mean(h.drift) && h.drift.value >= 0 &&
               all(std::array{h.near_limit, h.overran, h.ran_out, h.raise_failed, h.leapt, h.large_debut}, sound_rate);
    };
    return sound_habits(ledger.habits.time) && sound_habits(ledger.habits.memory) &&
           all(ledger.failure_rates, sound_rate) &&
           all(std::array{ledger.jobs, ledger.kills, ledger.work, ledger.lost_work}, is_amount);
}

bool sound_record(const TrackRecord& record) {
    const auto sound_counts = [](const Chances& counts) { return all(counts, is_amount); };
    return all(record.regression,
               [](const auto& row) { return all(row, [](float w) { return is_amount(std::abs(w)); }); }) &&
           all(record.symptom_counts, [&](const auto& symptom) { return all(symptom, sound_counts); }) &&
           sound_counts(record.outcome_counts) && all(record.log_loss, sound_mean) &&
           all(record.expert_cost.time, sound_mean) && all(record.expert_cost.memory, sound_mean);
}

} // namespace

bool makes_sense(const Snapshot& snapshot) {
    const History& history = snapshot.history;
    return snapshot.model.is_valid() && history.jobs().size() == history.traces().size() &&
           all(history.jobs(), sound_job) && all(history.traces(), sound_trace) && sound_ledger(history.ledger()) &&
           sound_record(history.track_record());
}

} // namespace sfit
