#include "wrapper/handover.hpp"

#include "common/os/files.hpp"
#include "common/os/lease.hpp"
#include "common/os/programs.hpp"
#include "common/os/system.hpp"

#include <sys/stat.h>

namespace sfit {
namespace {

void start_sync_if_due(const StatePaths& paths, Seconds interval) {
    if (!inside_job() && take_turn(paths.last_sync(), interval))
        start_detached({"sync", "--background"}, paths.agent_log());
}

/// The process takes its lease, removes the `starting` file, and then reads the spool, so whoever finds either can
/// rely on it. False if it could not be started.
bool start_once(const Words& arguments, const std::string& lease, const std::string& starting,
                const StatePaths& paths) {
    while (!Lease::holder(lease) && take_turn(starting, Seconds(10))) {
        const bool needed = !Lease::holder(lease);
        if (needed && start_detached(arguments, paths.agent_log())) break;
        remove_file(starting);
        if (needed) return false;
    }
    return true;
}

bool have_agent(const StatePaths& paths) {
    if (inside_job()) return Lease::holder(paths.agent_lease()).has_value();
    return start_once({"agent", "--background"}, paths.agent_lease(), paths.agent_starting(), paths);
}

} // namespace

SavedJob saved_job_of(const Submission& submission, const RealSbatch& sbatch, const Plan& plan) {
    const CommandLine& line = submission.command_line;
    const mode_t mask = umask(0);
    umask(mask);
    Words kept = sbatch.environment;
    Words withheld = secret_variables(plan.config.targets);
    std::erase_if(withheld, [&](const std::string& name) {
        return std::erase_if(kept, [&](const std::string& entry) { return entry.starts_with(name + "="); }) == 0;
    });
    return {.sbatch = path_in(current_directory(), sbatch.path),
            .options = {line.arguments.begin(),
                        line.arguments.begin() + static_cast<std::ptrdiff_t>(line.parsed.options_end)},
            .script = submission.wrapped() ? std::nullopt : std::optional(submission.script),
            .script_arguments = {line.operands.begin() + (line.operands.empty() ? 0 : 1), line.operands.end()},
            .directory = current_directory(),
            .environment = std::move(kept),
            .withheld = std::move(withheld),
            .comment = submission.get("comment"),
            .umask = static_cast<int>(mask),
            .probe = plan.probe};
}

Lacking hand_over(const StatePaths& paths, const Config& config, const SubmissionRecord& record,
                  const std::optional<SavedJob>& saved) {
    // The record goes last, so that the agent never acts on it before the rest is in place.
    if (saved) save_job(paths, record.token, *saved);
    if (record.watched && !record.job_id.empty()) publish_followed(paths, record.job_id, {});
    if (record.cut) note_cut(paths, record);
    spool_record(paths, record);
    if (record.needs_check() && (config.sentinel || inside_job())) start_check(paths);
    if (config.sentinel) return record.watched ? Lacking::sentinel : Lacking::nothing;
    const bool unattended = record.needs_agent() && !have_agent(paths);
    // An agent that watches jobs keeps the history too. A sync also revives one that has work.
    if (!record.needs_watching()) start_sync_if_due(paths, config.sync_interval);
    if (!record.watched || !unattended) return Lacking::nothing;
    return on_compute_node() ? Lacking::sentinel : Lacking::agent;
}

void start_agent(const StatePaths& paths) { have_agent(paths); }

void start_check(const StatePaths& paths) {
    if (!Lease::holder(paths.agent_lease()))
        start_once({"agent", "--background", "--check"}, paths.check_lease(), paths.check_starting(), paths);
}

} // namespace sfit
