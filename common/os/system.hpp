#pragma once

#include "policy/base/text.hpp"
#include "policy/base/units.hpp"

namespace sfit {

Instant now();
/// In the local time zone: 2026-01-31 14:05:09.
std::string format_instant(Instant instant);

/// In UTC, by a strftime() format.
std::string format_utc(Instant instant, const char* format);

std::optional<std::string> variable(const char* name);
/// Empty if unset.
std::string variable_or_empty(const char* name);
/// As NAME=value.
Words environment();
/// The value of a variable in such a list; empty if it is not there.
std::string_view value_in(const Words& environment, std::string_view name);
/// A null-terminated array for exec; it points into `words`.
std::vector<char*> pointers_to(const Words& words);

std::string user_name();
std::string host_name();
std::string current_directory();
std::string own_executable();
/// Whether Slurm may end this process with a job. It does not in the shell that salloc starts on a login node.
bool inside_job();
/// Whether that is certain: this is a batch script or a step.
bool on_compute_node();

/// Sixteen random hexadecimal digits.
std::string random_token();

/// The text of errno.
std::string last_error();

enum class Toward { past, future };

/// 2026-12-31T18:00 or 2026-12-31 in local time, the nearest 18:00, or a span from `from` such as 36h, 2d or
/// now+90minutes. Nothing if it is none of these.
std::optional<Instant> parse_moment(std::string_view text, Instant from, Toward toward = Toward::future);

} // namespace sfit
