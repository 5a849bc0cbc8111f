#include "wrapper/queue_search.hpp"

#include "common/os/slurm_command.hpp"

namespace sfit {
namespace {

/// From a row of the id, the submit time, the time limit, the memory and the name.
bool could_be_submission(std::string_view row, const SubmissionRecord& record, const StatePaths& paths) {
    const std::string_view id = take_until(row, '|');
    const Instant submitted(Seconds(parse_integer(take_until(row, '|')).value_or(0)));
    const auto time = parse_duration(take_until(row, '|'));
    const auto memory = parse_size(take_until(row, '|'), {1});
    if (!record.job.identity.name.starts_with(row) || submitted < record.job.submitted - clock_skew) return false;
    // Its namesakes in a loop were refused the same change, or are on record.
    if (!record.changed()) return submitted >= record.job.submitted && !read_followed(paths, id);
    return (record.changed(Resource::time) && time == record.granted.time) ||
           (record.changed(Resource::memory) && memory == record.memory_option(record.granted).size);
}

} // namespace

bool is_absent_from_queue(const SubmissionRecord& record, const StatePaths& paths) {
    const auto queue =
        try_slurm({"squeue", "--me", "--all", "--noheader", "--noconvert", "--states=all", "--format=%F|%V|%l|%m|%j"});
    if (!queue) return false;
    try {
        for (const std::string_view row : split(*queue, '\n'))
            if (could_be_submission(row, record, paths)) return false;
    } catch (const Error&) {
        return false;
    }
    return true;
}

} // namespace sfit
