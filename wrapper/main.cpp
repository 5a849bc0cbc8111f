// sfit-sbatch: whatever goes wrong in here, the user's command still reaches sbatch, once.
#include "common/os/system.hpp"
#include "policy/slurm/sbatch_reply.hpp"
#include "wrapper/deadline.hpp"
#include "wrapper/handover.hpp"
#include "wrapper/notes.hpp"
#include "wrapper/sbatch_process.hpp"
#include "wrapper/script_source.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

namespace sfit {
namespace {

/// Page faults are most of what the wrapper costs, so the memory for a snapshot is mapped in one call and reused.
void prepare_heap() {
    constexpr size_t usual_need = 900 << 10;

    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 4 * usual_need);
    mallopt(M_TRIM_THRESHOLD, 4 * usual_need);
#ifdef MADV_POPULATE_WRITE
    const std::unique_ptr<void, decltype(&std::free)> block(std::aligned_alloc(4096, usual_need), std::free);
    madvise(block.get(), usual_need, MADV_POPULATE_WRITE);
#endif
}

class Wrapper {
public:
    explicit Wrapper(Words arguments) : arguments_(std::move(arguments)) {}

    [[noreturn]] void run() {
        try {
            prepare();
        } catch (const std::exception& error) {
            plan_.aside = {reason::fault, error.what()};
        }
        const std::string configured = variable_or_empty("SFIT_SBATCH");
        sbatch_ = find_real_sbatch(configured.empty() ? plan_.config.sbatch : configured);
        if (!plan_.aside) submit();
        stand_aside();
    }

private:
    void prepare() {
        std::optional<StandAside> aside;
        try {
            read_submission();
        } catch (const StandAside& reason) {
            aside = reason;
        } catch (const std::exception& error) {
            aside = {reason::fault, error.what()};
        }
        auto plan = patience_.spend_on([aside, submission = submission_] {
            return aside ? plan_to_stand_aside(*aside) : make_plan(*submission, environment());
        });
        plan_ = plan ? std::move(*plan)
                     : Plan{.aside = StandAside{reason::too_slow, "sfit's files did not answer within a second"}};
    }

    void read_submission() {
        if (called_back()) throw StandAside{reason::no_submission, "it has been through sfit already"};
        for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
            if (fcntl(descriptor, F_GETFD) < 0)
                throw StandAside{reason::unreadable_input, "a standard stream is closed"};
        CommandLine line = read_command_line(arguments_);
        for (const char* name : {"help", "usage", "version", "autocomplete"})
            if (line.find(name)) throw StandAside{reason::no_submission, "it asks for information"};
        submission_ = std::make_shared<const Submission>(source_.read(std::move(line), environment()));
    }

    /// Returns only if nothing was submitted and the user's own command is still to be run.
    void submit() {
        const bool adjusted = !plan_.added_options.empty();
        auto result = attempt(submission_->command_line.with_options(plan_.added_options), adjusted);
        if (result && adjusted && was_refused(*result)) {
            drop_adjustments();
            result = attempt(arguments_, false);
        }
        if (result) runner_.finish(*result);
        plan_.aside = {reason::fault, "cannot start a process: " + last_error()};
    }

    std::optional<SbatchResult> attempt(const Words& arguments, bool hold_errors) {
        source_.rewind();
        auto result = runner_.run(sbatch_, arguments, hold_errors, [&](const std::string& id) { announce(id); });
        if (result && !result->job_id && result->succeeded()) announce("");
        return result;
    }

    bool was_refused(const SbatchResult& result) const {
        if (!WIFEXITED(result.wait_status) || result.succeeded() || result.interrupted || result.job_id) return false;
        const SbatchFailure failure = sbatch_failure(WEXITSTATUS(result.wait_status), result.errors);
        if (failure != SbatchFailure::unclear) return failure == SbatchFailure::refused;
        // With no id to show for it, the status may be that of a job that has run.
        if (submission_->has("wait") && submission_->has("quiet")) return false;
        return is_absent_from_queue(plan_.record, *plan_.paths);
    }

    /// The job can still be watched, as long as sbatch prints its id.
    void drop_adjustments() {
        SubmissionRecord& record = plan_.record;
        record.aside_reason = reason::refused;
        record.granted = record.job.request;
        record.cut = false;
        record.if_never_satisfied = IfNeverSatisfied::leave;
        record.explanation = {"Slurm refused " + printable(join(plan_.added_options, " ")) +
                              ", so the job went in unchanged"};
        plan_.added_options.clear();
    }

    void announce(const std::string& job_id) {
        SubmissionRecord& record = plan_.record;
        record.job_id = job_id;
        const auto& added = plan_.added_options;
        const bool findable =
            !job_id.empty() || std::ranges::any_of(added, [](const auto& o) { return o.starts_with("--comment="); });
        Words notes = plan_.warnings;
        notes.push_back(join(record.explanation, "; "));
        if (record.watched && !findable) notes.emplace_back("the job will not be retried: sbatch printed no job id");
        record.watched = record.watched && findable;
        if (const auto failure = write_record(record); !failure.empty())
            notes.push_back((record.watched ? "the job will not be retried: " : "the job was not recorded: ") +
                            failure);
        show_notes(plan_.config.notes, notes);
    }

    /// Returns what went wrong, if anything did.
    std::string write_record(const SubmissionRecord& record) {
        try {
            auto saved =
                record.watched ? std::optional(saved_job_of(*submission_, sbatch_, plan_.config)) : std::nullopt;
            const auto done =
                patience_.spend_on([paths = *plan_.paths, config = plan_.config, record, saved = std::move(saved)] {
                    hand_over(paths, config, record, saved);
                    return true;
                });
            return done ? "" : plan_.paths->folder + " did not answer within a second";
        } catch (const std::exception& error) {
            return error.what();
        }
    }

    [[noreturn]] void stand_aside() {
        const auto& [why, detail] = *plan_.aside;
        if (why != reason::disabled && why != reason::no_submission) {
            // sbatch explains a bad submission itself, and a workflow manager has nobody to tell.
            const bool self_evident =
                why == reason::invalid || why == reason::unreadable_input || why == reason::workflow_manager;
            Words notes = plan_.warnings;
            if (!self_evident) notes.push_back("standing aside: " + detail);
            show_notes(plan_.config.notes, notes);
            if (plan_.paths)
                write_record(
                    {.token = plan_.record.token, .aside_reason = std::string(why), .job = {.submitted = now()}});
        }
        source_.rewind();
        if (work_was_abandoned)
            if (const auto result = runner_.run(sbatch_, arguments_, false, [](const std::string& /*id*/) {}))
                runner_.finish(*result);
        runner_.become(sbatch_, arguments_);
    }

    Words arguments_;
    Patience patience_{std::chrono::milliseconds(900)}; ///< with the settings and the state
    SbatchRunner runner_;
    ScriptSource source_;
    std::shared_ptr<const Submission> submission_;
    Plan plan_;
    RealSbatch sbatch_;
};

} // namespace
} // namespace sfit

int main(int argc, char** argv) {
    try {
        sfit::prepare_heap();
        sfit::Wrapper({argv + std::min(argc, 1), argv + argc}).run();
    } catch (const std::exception& error) {
        sfit::show_notes(sfit::Notes::always, {error.what()});
        _exit(1);
    }
}
