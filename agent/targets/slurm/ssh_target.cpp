#include "agent/slurm/site_query.hpp"
#include "agent/targets/slurm/rsync_target.hpp"
#include "common/accounting/sacct_reader.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/sbatch_reply.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// Slurm may be on PATH only in login shells. The far account's own settings must not change what it prints, nor what
/// is submitted.
constexpr std::string_view plain_slurm =
    "command -v sbatch >/dev/null || . /etc/profile >/dev/null 2>&1\n"
    "unset $(env | sed -nE 's/^((SACCT|SQUEUE|SINFO|SCANCEL|SCONTROL)_[A-Z_0-9]*|SLURM_CLUSTERS)=.*/\\1/p') "
    "SFIT_RETRY\n"
    "unset SBATCH_ARRAY_INX SBATCH_CLUSTERS SBATCH_WAIT SBATCH_EXCLUSIVE\n";
constexpr std::string_view in_utc = "export SLURM_TIME_FORMAT=%s LC_ALL=C TZ=UTC0\n";

/// Accounting may be down or absent; the launcher's own files then tell how a forgotten job ended.
constexpr std::string_view regardless = " 2>/dev/null || true";

class SshTarget final : public RsyncTarget {
public:
    using RsyncTarget::RsyncTarget;

    Site survey() override {
        check_folder();
        const std::string text = ask("scontrol show config && echo @@ && scontrol --oneliner show partition && "
                                     "echo @@ && sinfo --noheader --exact '--format=%R|%m|%c'");
        const size_t second = text.rfind("@@\n");
        const size_t first = text.rfind("@@\n", second - 1);
        return parse_site({text.substr(0, first), text.substr(first, second - first), text.substr(second)});
    }

    void vet(const JobBundle& /*bundle*/) const override {}

    std::string submit(const JobBundle& bundle) override {
        Words command{"sbatch",
                      "--parsable",
                      "--no-requeue",
                      "--job-name=" + remote_name(bundle.token),
                      "--time=" + format_duration(bundle.time),
                      fmt::format("--output={}", control::output),
                      fmt::format("--error={}", bundle.separate_errors ? control::errors : control::output)};
        if (bundle.memory.size)
            command.push_back(
                fmt::format("--{}={}", option_name(bundle.memory.form), format_memory_option(bundle.memory.size)));
        auto options = bundle.shape;
        for (const auto& [name, value] :
             {std::pair{"partition", config().partition}, {"account", config().account}, {"qos", config().qos}})
            if (!value.empty()) options[name] = value;
        for (const auto& [name, value] : options) command.push_back("--" + name + (value.empty() ? "" : "=" + value));
        // Slurm would run the job in /tmp if its folder were gone.
        command.push_back(fmt::format("--wrap=cd \"$SLURM_SUBMIT_DIR\" && exec sh {}", control::launcher));

        const CommandResult result = run_there(fmt::format("{}cd {} && SFIT_DISABLE=1 {}", plain_slurm,
                                                           shell_word(folder_for(bundle.token)), shell_line(command)));
        if (auto id = submitted_id(result.output)) return *id;
        if (result.status == 1 && contains(result.errors, "sbatch: ") &&
            sbatch_failure(result.status, result.errors) != SbatchFailure::unknown)
            throw Rejected("{}", result.complaint());
        throw NoAnswer("sbatch failed: {}", result.complaint());
    }

    Words find(const std::string& token, Instant since) override {
        const std::string text = ask(
            fmt::format("squeue --all --noheader --states=all --name={0} --format=%A || exit\n"
                        "sacct --allocations --noheader --parsable2 --name={0} --starttime={1} --format=JobIDRaw{2}",
                        remote_name(token), format_utc(since - std::chrono::hours(1), "%FT%T"), regardless));
        Words ids;
        for (const std::string_view id : split_words(text))
            if (all_digits(id) && !holds(ids, id)) ids.emplace_back(id);
        return ids;
    }

    std::optional<RemoteJob> poll(const std::string& token, const std::string& id) override {
        // By name, since squeue fails for an id that it has forgotten just as when it is down.
        const std::string text = ask(
            fmt::format("squeue --all --noheader --states=all --name={0} '--format=%A|%T|%S|%e|%r' || exit\necho @@\n"
                        "sacct --parsable2 --noconvert --name={0} --jobs={1} --format={2}{3}",
                        remote_name(token), shell_word(id), sacct_fields, regardless));
        const size_t divide = text.find("@@\n");
        std::optional<RemoteJob> queued;
        for (std::string_view line : split(std::string_view(text).substr(0, divide), '\n')) {
            if (take_until(line, '|') != id) continue;
            const auto instant = [&] { return Instant(Seconds(parse_integer(take_until(line, '|')).value_or(0))); };
            JobRecord& record = queued.emplace().record;
            record.state = job_state_named(take_until(line, '|'));
            record.started = instant();
            record.ended = instant();
            queued->reason = line;
        }
        if (queued && !is_final(queued->record.state)) return queued;
        const std::string accounting = text.substr(std::min(divide + 3, text.size()));
        for (JobRecord& record : trim(accounting).empty() ? std::vector<JobRecord>{} : read_sacct_text(accounting))
            if (is_final(record.state) &&
                std::ranges::none_of(record.steps, [](auto& step) { return step.state == JobState::running; }))
                return RemoteJob{std::move(record)};
        return queued;
    }

    void cancel(const std::string& id) override { ask("scancel --quiet " + shell_word(id)); }

private:
    std::string ask(const std::string& script) const {
        return ask_there(fmt::format("{}{}{}", plain_slurm, in_utc, script));
    }
};

} // namespace

std::unique_ptr<Target> make_ssh_target(const TargetConfig& config) { return std::make_unique<SshTarget>(config); }

} // namespace sfit
