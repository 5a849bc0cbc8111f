#include "agent/store/job_lookup.hpp"

#include "agent/store/watch_table.hpp"
#include "common/os/error.hpp"
#include "policy/slurm/task_set.hpp"

namespace sfit {

NamedJob find_named_job(Store& store, const std::string& text) {
    const auto number = task_index(text);
    if (!all_digits(array_id(text)) || (contains(text, "_") && !number))
        throw Error("{} is not a job id such as 123 or 123_4", printable(text));
    const auto match = find_submission(store, array_id(text));
    if (!match) throw Error("job {} was not submitted through sfit on this cluster, or sfit stood aside for it", text);
    NamedJob job{load_watch(store, match->record.token), number};
    if (number && job.watch.record.watched && job.watch.find(*number) == nullptr)
        throw Error("job {} has no task {}", array_id(text), *number);
    return job;
}

} // namespace sfit
