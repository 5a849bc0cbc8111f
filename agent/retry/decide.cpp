#include "agent/retry/decide.hpp"

#include "agent/output/reasons.hpp"
#include "agent/store/run_table.hpp"

namespace sfit {
namespace {

/// Nothing if the task has left. Otherwise what the targets said, to follow the reason why it is not retried.
std::optional<std::string> consider_migration(RetryDecider& decider, const History& history,
                                              const EndedAttempt& failure, const RetryProblem& problem,
                                              const Decision& decision) {
    const TaskRef ref = failure.ref;
    const SubmissionRecord& record = ref.watch->record;
    const auto& by_hand = ref.task->sent_by_hand_to;
    MigrationSettings settings = record.migration;
    settings.allowed = settings.allowed || by_hand;
    const HomeOption at_home{decision, history.retry_stats().queue_wait(decision.chosen.partition), failure.run.elapsed,
                             decider.jobs.now()};
    if (!worth_asking(at_home, settings)) return "";

    const auto price = [&](const Offer& offer) { return quote_recovery(decider.model, history, problem, offer); };
    const auto quotes =
        gather_quotes(decider.trips, decider.site, {ref, price, record.migration.allowed ? "" : *by_hand});
    Words lines{"the targets' quotes:"};
    for (const Quote& quote : quotes)
        lines.push_back(quote.target + (quote.declined ? " " : " offers ") + describe_quote(record, quote));
    if (!quotes.empty()) decider.jobs.tell(ref, join(lines, "\n"));

    const auto [quote, reason] = choose_migration(at_home, quotes, settings);
    if (quote == nullptr) return quotes.size() == 1 ? ", and " + lines[1] : ", and no target will take it";
    decider.jobs.tell(ref, "it is to migrate, because " + describe_migration(reason, at_home.wait));
    decider.trips.start(ref, *quote, failure.queued, charged_core_hours(failure.run, quote->option));
    return std::nullopt;
}

void give_up(WatchedJobs& jobs, const EndedAttempt& failure, const std::string& why, bool may_migrate) {
    const Diagnosis& diagnosis = failure.diagnosis;
    const bool notice_due = diagnosis.retryable || !diagnosis.advice.empty();
    jobs.transition(failure.ref, Failed{{diagnosis.summary + "; not retried: " + why, notice_due}, may_migrate});
}

void choose_retry(RetryDecider& decider, const History& history, const EndedAttempt& failure) {
    WatchedJobs& jobs = decider.jobs;
    const SubmissionRecord& record = failure.ref.watch->record;
    const auto& targets = decider.trips.config.targets;
    const RetryProblem problem = retry_problem(failure, decider.site, paid_partitions(targets), jobs.now());
    Decision decision = decide_recovery(decider.model, history, problem);
    const auto wider =
        decision.reason ? problem_if_routed(failure, decider.site, paid_partitions(targets), jobs.now()) : std::nullopt;
    if (wider)
        if (Decision routed = decide_recovery(decider.model, history, *wider); !routed.reason)
            decision = std::move(routed);
    if (!decision.weighed.empty()) jobs.tell(failure.ref, describe_decision(record, failure.run, decision));

    const auto targets_said = consider_migration(decider, history, failure, problem, decision);
    if (!targets_said) return;
    if (decision.reason) return give_up(jobs, failure, describe(decision.reason) + *targets_said, !targets.empty());
    const TaskPhase phase = plan_retry(failure, decision.chosen, wider.has_value());
    jobs.transition(failure.ref, phase,
                    fmt::format("attempt {} gets {}", failure.ref.task->attempt,
                                describe_option(record, failure.run, decision.chosen)));
}

} // namespace

void RetryDecider::on_attempts_ended(const std::vector<EndedAttempt>& attempts) {
    std::vector<EndedAttempt> failures;
    for (const EndedAttempt& attempt : attempts) {
        const auto& [ref, queued, run, diagnosis, ran, target, undelivered] = attempt;
        if (ran) learned |= store_run(jobs.store, run, {.token = ref.watch->record.token, .diagnosed = true});
        ref.task->limits = run.granted;
        const std::string ending = fmt::format("attempt {} {}, after {}{}", ref.task->attempt, diagnosis.summary,
                                               format_duration(run.elapsed), target.empty() ? "" : " on " + target);
        const Ended ended{diagnosis.advice.empty() ? ending : ending + "; " + diagnosis.advice};
        if (!undelivered.empty()) {
            jobs.transition(ref, Failed{{fmt::format("{}; but {}", ending, undelivered)}});
        } else if (diagnosis.ending == Ending::completed) {
            jobs.transition(ref, Completed{ended, diagnosis.step_ending.has_value()});
        } else if (diagnosis.ending == Ending::cancelled) {
            jobs.transition(ref, Cancelled{ended});
        } else {
            jobs.tell(ref, ending + "\n" + join(diagnosis.evidence, "\n"));
            failures.push_back(attempt);
        }
    }
    decide(failures);
}

void RetryDecider::decide(const std::vector<EndedAttempt>& failures) {
    std::optional<History> history;
    for (const EndedAttempt& failure : failures) {
        const SubmissionRecord& record = failure.ref.watch->record;
        if (!record.appends_to_log) failure.ref.task->logs = failure.ref.task->home_logs;
        const auto later = [&] { return submissions_after(jobs.store, failure.run.ended, record); };
        if (const StopReason reason = reason_not_to_retry(failure, jobs.now(), later)) {
            give_up(jobs, failure, describe(reason), false);
            continue;
        }
        if (!history) note_retries(history.emplace(load_history(jobs.store)), jobs.watches);
        choose_retry(*this, *history, failure);
    }
}

} // namespace sfit
