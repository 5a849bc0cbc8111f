#include "policy/recovery/log_lines.hpp"

namespace sfit {
namespace {

/// What stands where Slurm puts a job's id; empty if the line has no such place.
std::string_view job_named_in(std::string_view line) {
    for (const std::string_view marker : {"StepId=", "*** JOB ", "*** STEP ", "error: Job ", "error: Step "}) {
        const size_t at = line.find(marker);
        if (at == std::string_view::npos) continue;
        const std::string_view rest = line.substr(at + marker.size());
        return rest.substr(0, rest.find_first_of(". ,"));
    }
    return {};
}

} // namespace

NamedLines named_lines(std::string_view log, const JobRecord& attempt) {
    NamedLines lines;
    while (!log.empty()) {
        const std::string_view line = take_until(log, '\n');
        const std::string_view job = job_named_in(line);
        if (job.empty()) continue;
        if (job == attempt.raw_id || job == attempt.id || job == attempt.sluid)
            lines.own.append(line).push_back('\n');
        else if (is_digit(job[0]))
            lines.has_other = true;
    }
    return lines;
}

} // namespace sfit
