#pragma once

// The words for how an attempt and a task have ended, for every command, note and mail.

#include "policy/progress/look.hpp"
#include "policy/watch/task.hpp"

namespace sfit {

/// Completes the sentence "The job ...".
std::string describe(const Diagnosis& diagnosis);

/// What its owner could mend, as a clause; empty if sfit knows of nothing.
std::string advice_on(const Diagnosis& diagnosis);

/// "attempt 2 ran out of time, after 5 min", of the last that was judged.
std::string describe_attempt(const Task& task);

/// For a task that has ended: how, and why sfit left it at that.
std::string describe_end(const Task& task);

/// "missing file".
std::string words_for(Cause cause);

std::string as_sentence(std::string clause);

/// Rounded as befits an estimate.
Seconds rough(Seconds time);
inline std::string format_rough(Seconds time) { return format_time(rough(time)); }

/// "it is at step 70 of 200, and that count alone needs about 20 min".
std::string describe_need(const Look& look, Seconds need);

} // namespace sfit
