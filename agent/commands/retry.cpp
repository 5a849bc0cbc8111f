#include "agent/commands/commands.hpp"
#include "agent/commands/taken_job.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/learning/publish.hpp"
#include "agent/learning/sync.hpp"
#include "agent/output/console.hpp"
#include "agent/output/reasons.hpp"
#include "agent/retry/by_hand.hpp"
#include "agent/slurm/past_job.hpp"
#include "agent/slurm/slurm_cluster.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/dependency.hpp"
#include "policy/slurm/task_set.hpp"
#include "policy/watch/adoption.hpp"
#include "policy/watch/bad_nodes.hpp"
#include "policy/watch/eligibility.hpp"
#include "wrapper/notes.hpp"

#include <thread>

namespace sfit {
namespace {

/// Thrown to take back a transaction whose decisions are not to be kept.
struct TakenBack {};

std::string ids_text(const Words& ids) { return join(id_expressions(ids), ","); }

/// Jobs of which the same is said share a line.
class Lines {
public:
    void add(const std::string& id, const std::string& text) { ids_[text].push_back(id); }
    Words all(const Watch& watch) const {
        Words lines;
        for (const auto& [text, ids] : ids_)
            lines.push_back(fmt::format("{} {}", named_job(ids_text(ids), watch.record.job.identity.name), text));
        return lines;
    }

private:
    std::map<std::string, Words> ids_;
};

/// The options' limits for the whole job. An Error for one that Slurm would never start.
Resources limits_by_hand(const RetryOptions& options, const SubmissionRecord& record, const Site& site) {
    const Resources limits{std::chrono::ceil<Minutes>(parse_duration(options.time).value_or(Seconds(0))),
                           parse_memory_option(options.memory).value_or(Mebibytes{}) *
                               std::max(1, record.placement.nodes)};
    const Ceilings ceilings = ceilings_for(site, record.demand(record.job.request));
    for (const Resource resource : all_resources) {
        if (limits[resource] > 0 && record.fixed[resource])
            throw Error("the {} of job {} cannot be set, because {}", name_of(resource), record.job_id,
                        eligibility_of(record).fixed[resource]);
        if (const double most = ceilings.bounds[resource].ceiling; limits[resource] > most && !site.has_filter)
            throw Error("job {} would never start with so much {}; it may have {}", record.job_id, name_of(resource),
                        format_limit(resource, most, record));
    }
    return limits;
}

/// What its owner could submit in place of the retry.
Words options_for(const ByHand& result) {
    const SubmissionRecord& record = result.decided[0].first.watch->record;
    Resources limits;
    std::vector<int> numbers;
    for (const auto& [ref, ending] : result.decided) {
        limits = {std::max(limits.time, ref.task->limits.time), std::max(limits.memory, ref.task->limits.memory)};
        numbers.push_back(ref.task->number);
    }
    std::ranges::sort(numbers);
    Words options;
    if (numbers[0] >= 0)
        options.push_back("--array=" + format_task_set(numbers) +
                          record.array.substr(std::min(record.array.find('%'), record.array.size())));
    if (const MemoryLimit memory = record.memory_option(limits);
        memory.size && limits.memory != record.job.request.memory)
        options.push_back(fmt::format("--{}={}", option_name(memory.form), format_memory_option(memory.size)));
    if (limits.time > Seconds(0) && limits.time != record.job.request.time)
        options.push_back("--time=" + format_duration(limits.time));
    return options;
}

void require_exact(const TakenJob& job, const ByHand& result) {
    for (const auto& [ref, ending] : result.decided) {
        if (!ref.task->is<Resubmitting>()) continue;
        const std::string why = job.saved ? obstacle_to_new_job(ref.watch->record, job.saved, *ref.task) : job.doubt;
        if (!why.empty())
            throw Error(
                "job {} cannot be run again exactly, because {}\nCheck this command, and run it in {}:\n  {}",
                ref.watch->record.job_id, why,
                printable(ref.watch->record.call ? ref.watch->record.call->directory : ref.watch->record.directory),
                job.command(options_for(result)));
    }
}

std::string describe_retry(const Watch& watch, const Task& task) {
    std::string text = describe_limits(watch.record, task.limits);
    if (task.cpus > 0) text += " on " + counted(task.cpus, "CPU");
    if (task.gpu) text += fmt::format(" on {} GPUs", task.gpu.type);
    if (!task.partition.empty()) text += " in partition " + task.partition;
    if (const Words nodes = excluded_nodes(watch.record, now()); !nodes.empty())
        text += ", away from " + join(nodes, ",");
    return text;
}

/// Slurm cancels a child whose parent has failed, if the child or the site asks for that.
Words lost_children(const Watch& watch, const Queue& queue) {
    const auto is_child = [&](std::string_view text) {
        return std::ranges::any_of(split_words(text), [&](std::string_view word) {
            const auto terms = parse_dependency(word.substr(std::min(word.find("after"), word.size()))).terms;
            return std::ranges::any_of(terms, [&](const auto& term) {
                return term.needs_success() && array_id(term.job) == watch.record.job_id;
            });
        });
    };
    std::set<std::string> ids;
    for (const auto& [id, job] : queue) {
        if (job.never_ran() && is_child(job.dependency)) ids.emplace(array_id(id));
        for (const auto& term : parse_dependency(job.pending() ? job.dependency : "").terms)
            if (term.failed && !term.needs_success() && array_id(term.job) == watch.record.job_id)
                ids.emplace(array_id(id));
    }
    for (const auto& [id, line] : unstarted_jobs_since(watch.record.job.submitted - clock_skew))
        if (is_child(line)) ids.emplace(array_id(id));
    return {ids.begin(), ids.end()};
}

Words waiting_children(const Watch& watch, const Queue& queue) {
    std::set<std::string> ids;
    for (const auto& [id, job] : queue)
        for (const auto& term : parse_dependency(job.dependency).terms)
            if (job.pending() && term.needs_success() && array_id(term.job) == watch.record.job_id)
                ids.emplace(array_id(id));
    return {ids.begin(), ids.end()};
}

class RetryCommand {
public:
    RetryCommand(const RetryOptions& options, const Config& config, const StatePaths& paths)
        : options_(options), cluster_(paths.saved()), store_(open_with_site(paths, cluster_, config)),
          site_(stored_site(*store_)), config_(config), model_(load_model(paths)) {}

    /// Returns whether the job runs again, by this command or an earlier one.
    bool retry(const std::string& text) {
        // Accounting is a few seconds behind the controller.
        for (int tries = 0; tries < 10; ++tries) {
            if (const auto done = try_once(text)) return *done;
            std::this_thread::sleep_for(Seconds(1));
        }
        throw Error("Slurm has not yet recorded how job {} ended; try again in a minute", text);
    }

private:
    std::optional<bool> try_once(const std::string& text) {
        const Queue queue = cluster_.queue();
        const TakenJob job = take_job(*store_, cluster_, site_, queue, text);
        WatchedJobs jobs{.store = *store_, .watches = {job.watch}, .now = now, .queue = queue};
        OpenTrips trips{jobs, connections_, config_};
        RetryDecider decider{jobs, trips, site_, model_};
        Watch& watch = jobs.watches[0];
        const TaskRefs named = job.named_tasks(watch);
        ByHand result;
        try {
            store_->transact([&] {
                result =
                    retry_by_hand(decider, cluster_, signatures_, named, limits_by_hand(options_, watch.record, site_));
                if (!result.unrecorded) require_exact(job, result);
                if (result.unrecorded || result.decided.empty() || options_.dry_run) throw TakenBack{};
                for (const TaskRef ref : named)
                    if (!ref.task->ended() && jobs.entry(ref) != nullptr) opt_in(*ref.task, *jobs.entry(ref));
                keep_job(*store_, job, watch);
            });
        } catch (const TakenBack&) {
            if (result.unrecorded) return std::nullopt;
        }
        tell_of_others(result, jobs);
        if (result.decided.empty()) return !result.under_way.empty();
        if (decider.learned && !options_.dry_run) publish_snapshot(*store_, model_, config_);
        return carry_out(job, result, queue);
    }

    static void tell_of_others(const ByHand& result, const WatchedJobs& jobs) {
        Lines under_way;
        for (const TaskRef ref : result.under_way) {
            const std::string id = ref.watch->id_of(*ref.task);
            under_way.add(id, ref.task->slurm_id == id
                                  ? "is being retried already"
                                  : fmt::format("is being retried already, as job {}", array_id(ref.task->slurm_id)));
        }
        for (const std::string& line : under_way.all(jobs.watches[0])) fmt::print("{}\n", line);
        const bool is_all = result.decided.empty() && result.under_way.empty();
        Lines left;
        for (const auto& [ref, why] : result.left) {
            const bool is_live = jobs.entry(ref) != nullptr && jobs.entry(ref)->live();
            if (is_all || (!ref.task->is<Completed>() && !is_live))
                left.add(ref.watch->id_of(*ref.task), "is not run again, because " + why);
        }
        for (const std::string& line : left.all(jobs.watches[0])) warn(line);
    }

    bool carry_out(const TakenJob& job, const ByHand& result, const Queue& queue) {
        Watch watch = *result.decided[0].first.watch;
        if (!options_.dry_run) {
            try {
                carry_out_retries(*store_, cluster_, site_);
            } catch (const NoAnswer& error) {
                warn(fmt::format("{}; the agent will finish the retry", error.what()));
            }
            watch = load_watch(*store_, watch.record.token);
        }
        Lines lines;
        bool any_new = false;
        bool all_made = true;
        for (const auto& [ref, ending] : result.decided) {
            const Task& task = *watch.find(ref.task->number);
            const bool is_new = task.slurm_id != ref.task->slurm_id;
            any_new = any_new || is_new || task.is<Replacing, Resubmitting>();
            all_made = all_made && task.ended() == nullptr;
            lines.add(watch.id_of(task),
                      task.ended() != nullptr
                          ? fmt::format("{}; {}", ending, task.ended()->summary)
                          : fmt::format("{}; it {} again{} with {}", ending, options_.dry_run ? "would run" : "runs",
                                        is_new ? fmt::format(" as job {},", array_id(task.slurm_id)) : "",
                                        describe_retry(watch, task)));
        }
        for (const std::string& line : lines.all(watch)) fmt::print("{}\n", printable(line));
        if (!job.script_note.empty()) fmt::print("  {}\n", job.script_note);
        if (any_new && !job.was_saved)
            fmt::print("  the new job has your present environment, since its own was not saved\n");
        tell_of_children(watch, queue);
        if (all_made && !options_.dry_run)
            fmt::print("  it is watched; `sfit why {}` tells how it goes\n", watch.record.job_id);
        return all_made;
    }

    static void tell_of_children(const Watch& watch, const Queue& queue) {
        if (const Words ids = waiting_children(watch, queue); !ids.empty())
            fmt::print("  its dependents wait for the retry: {}\n", join(ids, ", "));
        if (const Words ids = lost_children(watch, queue); !ids.empty())
            fmt::print("  these dependents can no longer run: {}; submit them again through sfit, "
                       "with --dependency=afterok:{}\n",
                       join(ids, ", "), watch.record.job_id);
    }

    const RetryOptions& options_;
    SlurmCluster cluster_;
    std::unique_ptr<Store> store_;
    Site site_;
    const Config& config_;
    Model model_;
    std::vector<Signature> signatures_ = load_signatures();
    Connections connections_{cluster_};
};

} // namespace

int retry_command(const RetryOptions& options) {
    const Config config = load_config();
    find_cluster(config);
    RetryCommand command(options, config, state_paths(config));
    int status = 0;
    for (const std::string& job : options.jobs) {
        try {
            if (!command.retry(job)) status = 1;
        } catch (const Error& error) {
            for (const auto line : split(error.what(), '\n')) warn(line);
            status = 1;
        }
    }
    return status;
}

} // namespace sfit
