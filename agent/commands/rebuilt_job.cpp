#include "agent/commands/rebuilt_job.hpp"

#include "agent/slurm/past_job.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/task_set.hpp"
#include "wrapper/handover.hpp"
#include "wrapper/plan_settings.hpp"
#include "wrapper/script_source.hpp"
#include "wrapper/submit_line.hpp"

#include <unistd.h>

namespace sfit {
namespace {

/// The wrapper's code reads paths as sbatch would have, from where that was run.
class InDirectory {
public:
    explicit InDirectory(const std::string& path) : entered_(chdir(path.c_str()) == 0) {}
    InDirectory(const InDirectory&) = delete;
    InDirectory& operator=(const InDirectory&) = delete;
    ~InDirectory() { [[maybe_unused]] const int ignored = chdir(before_.c_str()); }

    bool entered() const { return entered_; }

private:
    std::string before_ = current_directory();
    bool entered_;
};

class Rebuilder {
public:
    Rebuilder(TakenJob& job, const JobSighting& sighting, const Site& site,
              const std::optional<SubmissionRecord>& known)
        : job_(job), sighting_(sighting), site_(site), known_(known) {}

    SubmissionRecord rebuild(const std::string& job_id) {
        const std::string task_id = sighting_.empty()           ? job_id
                                    : !sighting_.queued.empty() ? sighting_.queued[0]->id
                                                                : last_row().id;
        // Accounting gives the script once for each row that it is asked for.
        copy_ = batch_script_of(contains(task_id, "[") ? job_id : task_id);
        find_call(job_id);
        const InDirectory place(directory_);
        if (!place.entered())
            throw Error("job {} cannot run again: its folder {} is gone", job_id, printable(directory_));
        Words variables = environment();
        std::erase_if(variables, [](const std::string& entry) { return entry.starts_with("SBATCH_ARRAY_INX="); });
        const Submission submission = read_whole(job_id, variables);
        Plan plan = plan_for(submission, variables, job_id);
        SubmissionRecord record = known_ ? as_known(plan.record) : as_slurm_shows(plan.record, job_id);
        check_against_slurm(submission, record, plan.record);
        record.measured = record.measured || plan.record.measured;
        if (job_.doubt.empty()) save(submission, plan);
        return record;
    }

private:
    void doubt(std::string why) {
        if (job_.doubt.empty()) job_.doubt = std::move(why);
    }

    const JobRecord& last_row() const {
        const auto own = std::find_if(sighting_.attempts.rbegin(), sighting_.attempts.rend(),
                                      [](const JobRecord& row) { return !contains(row.id, "["); });
        return own != sighting_.attempts.rend() ? *own : sighting_.attempts.back();
    }

    void find_call(const std::string& job_id) {
        if (known_ && known_->call) {
            job_.arguments = known_->call->arguments;
            directory_ = known_->call->directory;
            return;
        }
        const auto recorded = recorded_call_of(job_id);
        directory_ = recorded                    ? recorded->directory
                     : !sighting_.queued.empty() ? sighting_.queued[0]->directory
                     : known_                    ? known_->directory
                                                 : ".";
        job_.quotes_lost = true;
        if (!recorded || recorded->line.empty()) {
            if (!copy_ && !sighting_.queued.empty()) throw Error("job {} is not a batch job", job_id);
            return doubt("Slurm has not kept its command line");
        }
        const auto line = read_submit_line(recorded->line, copy_);
        if (!line) throw Error("job {} was not submitted with sbatch, but with: {}", job_id, printable(recorded->line));
        job_.arguments = line->arguments;
        doubt(line->doubt);
    }

    /// The file serves only if it is known to be what was submitted.
    std::string find_script(const CommandLine& line) {
        if (const auto wrapped = line.find("wrap")) return *wrapped;
        const std::string name = line.operands.empty() ? "" : line.operands[0];
        const auto file = script_file(name);
        const auto changed = file ? modified_at(name) : std::nullopt;
        const bool is_same = file && (known_ && known_->call ? fingerprint(*file) == known_->call->script
                                                             : !copy_ && !sighting_.empty() && changed &&
                                                                   *changed <= sighting_.submitted());
        if (is_same) return *file;
        if (!copy_) {
            doubt(name.empty() ? "its script came from standard input, and Slurm has kept no copy"
                               : fmt::format("{} {}, and Slurm has kept no copy", printable(name),
                                             file ? "has changed since" : "is gone"));
            return file.value_or(std::string(no_script));
        }
        if (!name.empty()) job_.script_note = note_on_script(name, file, *copy_);
        // Part of an option's value may be passing for the script's name.
        const bool is_script = file && file->starts_with("#!");
        if (job_.quotes_lost && !name.empty() && !is_script && (line.operands.size() > 1 || !names_job(line)))
            doubt("accounting has lost the quotes of its command line");
        return *copy_;
    }

    bool names_job(const CommandLine& line) const {
        return line.find("job-name").value_or(sighting_.name()) == sighting_.name();
    }

    Submission read_whole(const std::string& job_id, const Words& variables) {
        const CommandLine line = command_line_of(job_.arguments).value_or(CommandLine{});
        const std::string script = find_script(line);
        try {
            return read_submission(line, line.operands.empty() ? "" : line.operands[0], script, variables);
        } catch (const StandAside& aside) {
            throw Error("sfit cannot read how job {} was submitted: {}", job_id, aside.detail);
        }
    }

    static Plan plan_for(const Submission& submission, const Words& variables, const std::string& job_id) {
        Plan plan = start_plan(submission.header.sfit);
        plan.config.retry = plan.record.opted_in = true;
        plan.config.migration.allowed = plan.config.raises_managed_jobs = false;
        plan.record.obstacles.clear();
        // The job has gone in as it was, so its plan must change nothing.
        const Mode mode = std::exchange(plan.config.mode, Mode::advise);
        plan = complete_plan(std::move(plan), submission, variables, Haste::none);
        if (plan.aside) throw Error("sfit leaves job {} alone: {}", job_id, plan.aside->detail);
        plan.record.never_raised = {mode == Mode::advise || plan.record.hints.resumes, mode == Mode::advise};
        plan.record.appends_to_log = lower_case(submission.get("open-mode")).starts_with('a');
        return plan;
    }

    SubmissionRecord as_known(const SubmissionRecord& planned) const {
        SubmissionRecord record = *known_;
        record.opted_in = record.watched = true;
        record.obstacles = planned.obstacles;
        record.caps = planned.caps;
        record.marks_changes = planned.marks_changes;
        record.node_choice = planned.node_choice;
        record.gpu_key = planned.gpu_key;
        return record;
    }

    SubmissionRecord as_slurm_shows(SubmissionRecord record, const std::string& job_id) const {
        record.watched = true;
        record.job_id = job_id;
        record.job.identity.name = sighting_.name();
        record.job.submitted = sighting_.submitted();
        record.granted = record.job.request;
        record.explanation.clear();
        record.aside_reason.clear();
        record.if_never_satisfied = IfNeverSatisfied::leave;
        record.repeats_retry = false;
        if (job_.quotes_lost) record.call.reset();
        const QueuedJob* queued = sighting_.queued.empty() ? nullptr : sighting_.queued[0];
        record.directory = queued != nullptr ? queued->directory : directory_;
        // A variable may have chosen the partition.
        const std::string& partition = queued != nullptr ? queued->partition : last_row().partition;
        if (record.placement.partitions.empty() && !site_.has_filter && !partition.empty() &&
            partition != record.job.partition)
            record.job.partition = record.placement.partitions = partition;
        if (job_.arguments.empty() && queued != nullptr) {
            record.placement.cpus = record.job.cpus = queued->cpus;
            record.placement.nodes = queued->nodes;
        }
        return record;
    }

    void check_against_slurm(const Submission& submission, SubmissionRecord& record, const SubmissionRecord& planned) {
        const std::string by_variable = "some of its options came from variables that are not set now";
        const auto shape = [](const Placement& p) { return std::tuple(p.cpus, p.nodes, p.gpus, p.qos, p.account); };
        if (known_ && shape(record.placement) != shape(planned.placement)) doubt(by_variable);
        if (const auto numbers = sighting_.empty() ? std::vector<int>{} : sighting_.task_numbers();
            !submission.has("array") && !numbers.empty()) {
            if (record.array.empty()) record.array = format_task_set(numbers);
            doubt(by_variable);
        }
        if (job_.quotes_lost && submission.has("chdir") && contains(submission.script, "SLURM_SUBMIT_DIR"))
            doubt("its script reads SLURM_SUBMIT_DIR, and Slurm has not kept the folder from which it was submitted");
        if (submission.has("wait")) doubt("it has --wait");
        if (record.placement.partitions != planned.placement.partitions)
            options_.push_back("--partition=" + record.placement.partitions);
        if (job_.quotes_lost && submission.has("chdir")) options_.push_back("--chdir=" + record.directory);
    }

    void save(const Submission& submission, const Plan& plan) {
        const std::string configured = variable_or_empty("SFIT_SBATCH");
        RealSbatch sbatch = find_real_sbatch(configured.empty() ? plan.config.sbatch : configured);
        if (sbatch.path.empty()) return doubt("sbatch is not on PATH");
        std::erase_if(sbatch.environment,
                      [](const std::string& entry) { return entry.starts_with("SBATCH_ARRAY_INX="); });
        job_.saved = saved_job_of(submission, sbatch, plan);
        job_.saved->options.insert(job_.saved->options.end(), options_.begin(), options_.end());
    }

    static constexpr std::string_view no_script = "#!/bin/sh\n";

    TakenJob& job_;
    const JobSighting& sighting_;
    const Site& site_;
    const std::optional<SubmissionRecord>& known_;
    std::optional<std::string> copy_;
    std::string directory_;
    Words options_; ///< that its own no longer give
};

} // namespace

std::optional<CommandLine> command_line_of(const Words& arguments) {
    try {
        return read_command_line(arguments);
    } catch (const StandAside&) {
        return std::nullopt;
    }
}

std::optional<std::string> script_file(const std::string& path) {
    try {
        return is_regular_file(path) ? read_file(path, ScriptSource::largest_script) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::string note_on_script(const std::string& name, const std::optional<std::string>& file, const std::string& ran) {
    if (file && trim(*file) == trim(ran)) return {};
    return fmt::format("{} {}; a retry runs the script as it was submitted", printable(name),
                       file ? "has changed since" : "is gone");
}

SubmissionRecord rebuild_submission(TakenJob& job, const std::string& job_id, const JobSighting& sighting,
                                    const Site& site, const std::optional<SubmissionRecord>& known) {
    return Rebuilder(job, sighting, site, known).rebuild(job_id);
}

} // namespace sfit
