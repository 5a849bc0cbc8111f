#include "agent/commands/taken_job.hpp"

#include "agent/commands/rebuilt_job.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/learning/intake.hpp"
#include "agent/learning/publish.hpp"
#include "agent/slurm/past_job.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "common/state/spool.hpp"
#include "common/state/surrenders.hpp"
#include "policy/slurm/task_set.hpp"

#include <thread>

namespace sfit {
namespace {

std::vector<int> numbers_named(const std::string& text) {
    const std::string_view id = array_id(text);
    const auto numbers = id.size() < text.size() ? parse_task_set(text.substr(id.size() + 1)) : std::vector<int>{};
    if (!all_digits(id) || id.size() > 10 || !numbers)
        throw Error("{} is not a job id such as 123, 123_4 or 123_[4-7]", printable(text));
    return *numbers;
}

[[noreturn]] void reject_unknown(const std::string& job_id) {
    const std::string owner = owner_of(job_id);
    if (!owner.empty() && owner != user_name()) throw Error("job {} is not yours, but {}'s", job_id, printable(owner));
    throw Error("you have no job {} on this cluster", job_id);
}

[[noreturn]] void reject_heterogeneous(std::string_view job_id) {
    throw Error("job {} is heterogeneous, and sfit does not retry such jobs; submit it again yourself if it fails",
                job_id);
}

void take_saved(TakenJob& job) {
    job.was_saved = true;
    const auto& call = job.watch.record.call;
    if (!call) return;
    job.arguments = call->arguments;
    const auto line = command_line_of(call->arguments);
    if (line && !line->operands.empty() && job.saved->script)
        job.script_note = note_on_script(line->operands[0], script_file(path_in(call->directory, line->operands[0])),
                                         *job.saved->script);
}

} // namespace

TaskRefs TakenJob::named_tasks(Watch& own) const {
    TaskRefs refs;
    for (Task& task : own.tasks)
        if (numbers.empty() || std::ranges::binary_search(numbers, task.number)) refs.push_back({&own, &task});
    return refs;
}

std::string TakenJob::command(const Words& extra) const {
    const auto line = command_line_of(arguments);
    Words words = line ? line->with_options(extra) : extra;
    if (!line) words.insert(words.end(), arguments.begin(), arguments.end());
    if (arguments.empty() && quotes_lost) words.emplace_back("SCRIPT");
    return printable("sbatch " + (quotes_lost ? join(words, " ") : shell_line(words)));
}

TakenJob take_job(Store& store, Cluster& cluster, const Site& site, const Queue& queue, const std::string& text) {
    if (is_component(text) && all_digits(het_job_id(text))) reject_heterogeneous(het_job_id(text));
    TakenJob job{.numbers = numbers_named(text)};
    const std::string job_id = std::to_string(parse_integer(array_id(text)).value_or(0));
    const auto sight = [&](const std::string& id) {
        auto attempts = site.has_accounting ? cluster.attempts_of({id}, false) : std::vector<JobRecord>{};
        if (queue.contains(id + "+0") || (!attempts.empty() && attempts.back().id.starts_with(id + "+")))
            reject_heterogeneous(id);
        return sighting_of(id, queue, std::move(attempts));
    };
    JobSighting sighting = sight(job_id);
    const auto holder = holder_of_id(store, job_id);
    // Accounting gets a job's command line a few seconds after the controller has it.
    for (int tries = 0; tries < 8 && !holder && site.has_accounting && !sighting.queued.empty() &&
                        std::ranges::all_of(sighting.attempts, &JobRecord::placeholder);
         ++tries) {
        std::this_thread::sleep_for(Seconds(1));
        sighting = sight(job_id);
    }
    std::optional<SubmissionRecord> known;
    if (holder) {
        Watch watch = load_watch(store, holder->token);
        if (sighting.empty() ? watch.record.watched
                             : sighting.is_job_of(holder->submitted, watch.record.job.identity.name, watch.retried())) {
            known = watch.record;
            job.watch = std::move(watch);
        }
    }
    if (!known && sighting.empty()) reject_unknown(job_id);
    if (known && known->watched) job.saved = load_saved_job(store.paths(), known->token);
    if (job.saved) {
        take_saved(job);
    } else {
        if (known && known->job_id != job_id) sighting = sight(known->job_id);
        SubmissionRecord record = rebuild_submission(job, known ? known->job_id : job_id, sighting, site, known);
        if (!known || !known->watched) job.watch = {record, adopted_tasks(record, sighting)};
    }
    complete_request(job.watch.record, site);
    for (const int number : job.numbers)
        if (job.watch.find(number) == nullptr) throw Error("job {} has no task {}", job_id, number);
    return job;
}

void keep_job(Store& store, const TakenJob& job, const Watch& watch) {
    if (job.saved && !job.was_saved) save_job(store.paths(), watch.record.token, *job.saved);
    if (!read_followed(store.paths(), watch.record.job_id)) publish_followed(store.paths(), watch.record.job_id, {});
    remove_surrender(store.paths(), watch.record.job_id);
    open_watch(store, watch, now());
}

std::unique_ptr<Store> open_with_site(const StatePaths& paths, Cluster& cluster, const Config& config) {
    const bool site_changed = refresh_site(paths, cluster, Minutes(30));
    auto store = Store::open_to_write(paths);
    drain_spool(*store);
    if (site_changed || !snapshot_is_usable(paths)) publish_snapshot(*store, load_model(paths), config);
    return store;
}

} // namespace sfit
