#include "agent/words/endings.hpp"

#include "agent/words/reasons.hpp"

#include <csignal>
#include <cstring>

namespace sfit {
namespace {

/// A program may give a shell's status for a reason of its own.
std::string describe_exit(int status, int signal) {
    const auto in_words = [](int number) { return lower_case(strsignal(number)); };
    if (signal != 0) return fmt::format("was killed by signal {} ({})", signal, in_words(signal));
    if (status == 0) return "failed";
    std::string text = fmt::format("failed with exit status {}", status);
    if (status == 126) return text + " (as when a command cannot be run)";
    if (status == 127) return text + " (as when a command is not found)";
    if (status <= 128 || status > 128 + SIGSYS) return text;
    return fmt::format("{} (as when a command dies of signal {}: {})", text, status - 128, in_words(status - 128));
}

std::string with_subject(std::string text, const Diagnosis& diagnosis) {
    const std::string subject = printable(diagnosis.subject);
    for (size_t at = 0; !subject.empty() && (at = text.find("{}", at)) != std::string::npos; at += subject.size())
        text.replace(at, 2, subject);
    return text;
}

} // namespace

std::string describe(const Diagnosis& diagnosis) {
    const std::string name = with_subject(diagnosis.name, diagnosis);
    switch (diagnosis.kind) {
        using enum Diagnosis::Kind;
    case step_killed: return "completed, but one of its steps was killed for lack of memory";
    case step_failed: return "completed, but one of its steps failed" + (name.empty() ? "" : ": " + name);
    case masked_error: return "completed, but its log ends in an error: " + name;
    case near_limit: return "ran out of memory close to its limit: " + name;
    case finished_late: return "finished just after its time limit";
    case refused: return "was refused when it was submitted, and never ran";
    case never_started: return "never started";
    case hung_after_kill: return "ran out of memory, and then hung until its time limit";
    case address_space: return "ran out of address space";
    case java_heap: return "ran out of its Java heap, which grows with the job's memory";
    case step_limit: return "had a step killed at that step's own memory limit";
    case died_of_warning: return "ran out of time, and died of the --signal that warned it";
    case may_have_finished: return "reached its time limit, but may have finished";
    case hung: return "hung until its time limit" + (name.empty() ? "" : ", after an error: " + name);
    case stalled: return "stalled and was ended" + (name.empty() ? "" : ", after an error: " + name);
    case preempted: return "was preempted";
    case lost_node: return "lost its node";
    case segment:
    case doubtful_segment:
    case doubtful_finish: return "ended a segment";
    case listed_status: return fmt::format("exited with {}, which retry_on lists", diagnosis.status);
    case in_log:
    case gpu_memory:
    case busy:
    case wrong_kind:
    case node_fault:
        return (diagnosis.cause == Cause::cancelled || diagnosis.cause == Cause::preempted ? "ended early: "
                                                                                           : "failed: ") +
               name;
    case not_launched: return "could not be launched";
    case gathered: return "failed at once, like other runs of its script on that node";
    case bad_log: return "could not be launched: " + name;
    case not_known:
    case unexplained: return describe_exit(diagnosis.status, diagnosis.signal);
    default: return std::string(phrase_for(diagnosis.ending));
    }
}

std::string advice_on(const Diagnosis& diagnosis) {
    std::string advice = with_subject(diagnosis.advice, diagnosis);
    std::string need = diagnosis.need > Seconds(0)
                           ? "by the progress in its log, it needs about " + format_rough(diagnosis.need) + " or more"
                           : "";
    if (!need.empty() && !diagnosis.saves_checkpoints) return need;
    if (diagnosis.saves_checkpoints)
        return (need.empty() ? "" : need + "; ") +
               "its log speaks of checkpoints; if it can continue from one, `#SFIT resume` runs it until it is done";
    if (!diagnosis.gpu_types.empty())
        return fmt::format("{}; this site has {}, and `#SFIT gpus=SMALL,LARGE` lets a job move between them", advice,
                           join(diagnosis.gpu_types, ", "));
    switch (diagnosis.kind) {
        using enum Diagnosis::Kind;
    case step_failed:
    case masked_error:
    case step_killed: return "check its results; with `set -e` the script would have stopped there";
    case step_limit: return "raise --mem on the srun line";
    case may_have_finished: return "check its results, since neither its log nor accounting tells";
    case stalled:
    case hung: return advice.empty() ? "look for what it was waiting for" : advice;
    default: return advice;
    }
}

std::string describe_attempt(const Task& task) {
    return fmt::format("attempt {} {}, after {}{}", task.attempt, describe(task.last), format_time(task.last.elapsed),
                       task.target.empty() ? "" : " on " + task.target);
}

std::string describe_end(const Task& task) {
    const Ended& end = *task.ended();
    const std::string advice = advice_on(task.last);
    if (!end.sentence.empty()) return end.sentence;
    if (end.stop.kind == StopReason::undelivered) return describe(task.last) + ", but " + end.stop.text;
    if (task.is<Failed>())
        return describe(task.last) + "; not retried: " +
               (end.stop.kind == StopReason::incurable && !advice.empty() ? advice : describe(end.stop)) +
               std::get<Failed>(task.phase).targets_said;
    if (end.stop) return describe(end.stop);
    if (task.last.ending != (task.is<Completed>() ? Ending::completed : Ending::cancelled))
        return fmt::format("attempt {} {}", task.attempt, task.is<Completed>() ? "completed" : "was cancelled");
    return describe_attempt(task) + (advice.empty() ? "" : "; " + advice);
}

std::string words_for(Cause cause) {
    std::string name = cause == Cause::gpu_memory ? "GPU memory" : cause_names.at(static_cast<size_t>(cause));
    std::ranges::replace(name, '_', ' ');
    return name;
}

std::string as_sentence(std::string clause) {
    if (clause.empty()) return clause;
    if (clause[0] >= 'a' && clause[0] <= 'z') clause[0] = static_cast<char>(clause[0] - 'a' + 'A');
    return clause + ".";
}

Seconds rough(Seconds time) {
    const Seconds unit = time < Minutes(2) ? Seconds(5) : time < Minutes(100) ? Minutes(1) : Minutes(10);
    return std::max((time + unit / 2) / unit, std::int64_t{1}) * unit;
}

std::string describe_need(const Look& look, Seconds need) {
    const Count count = look.count.value_or(Count{});
    return fmt::format("it is at {}{}, and that count alone needs about {}", count.words,
                       count.is_stage ? " of a stage" : "", format_rough(need));
}

} // namespace sfit
