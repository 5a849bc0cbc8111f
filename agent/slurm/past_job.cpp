#include "agent/slurm/past_job.hpp"

#include "common/os/slurm_command.hpp"
#include "common/os/system.hpp"
#include "wrapper/probe_launch.hpp"

#include <unistd.h>

namespace sfit {
namespace {

/// Each cell ends with the separator, so a command line may hold line breaks.
std::vector<Words> ask_allocations(const Words& fields, const Words& selection) {
    Words command{"sacct",
                  "--allocations",
                  "--noheader",
                  "--parsable",
                  fmt::format("--delimiter={}", field_end),
                  fmt::format("--user={}", getuid()),
                  "--format=" + join(fields, ",")};
    command.insert(command.end(), selection.begin(), selection.end());
    const std::string text = try_slurm(command).value_or("");
    std::vector<Words> rows;
    for (std::string_view rest = text; holds(rest, field_end); take_prefix(rest, "\n"))
        for (Words& row = rows.emplace_back(); row.size() < fields.size();)
            row.emplace_back(take_until(rest, field_end));
    return rows;
}

} // namespace

std::optional<std::string> batch_script_of(const std::string& id) {
    if (auto text = try_slurm({"scontrol", "write", "batch_script", id, "-"}); text && text->starts_with("#!"))
        return script_without_probe(*text);
    const std::string text = try_slurm({"sacct", "--batch-script", "--jobs=" + id}).value_or("");
    // Two lines of heading come first, and a line break is added.
    std::string_view script = text;
    take_until(script, '\n');
    take_until(script, '\n');
    if (script.ends_with("\n\n")) script.remove_suffix(1);
    return script.starts_with("#!") ? std::optional(script_without_probe(std::string(script))) : std::nullopt;
}

std::optional<RecordedCall> recorded_call_of(const std::string& id) {
    const auto rows = ask_allocations({"WorkDir", "SubmitLine"}, {"--jobs=" + id});
    if (rows.empty() || rows.back()[0].empty()) return std::nullopt;
    return RecordedCall{rows.back()[0], rows.back()[1]};
}

std::string owner_of(const std::string& job_id) {
    for (const Words& command :
         {Words{"squeue", "--all", "--noheader", "--states=all", "--format=%F %u", "--jobs=" + job_id},
          Words{"sacct", "--allusers", "--allocations", "--noheader", "--format=JobID%40,User%64",
                "--jobs=" + job_id}}) {
        const std::string text = try_slurm(command).value_or("");
        if (const auto words = split_words(text); words.size() > 1 && words[0].substr(0, words[0].find('_')) == job_id)
            return std::string(words[1]);
    }
    return {};
}

std::vector<std::pair<std::string, std::string>> unstarted_jobs_since(Instant since) {
    std::vector<std::pair<std::string, std::string>> jobs;
    for (const Words& row :
         ask_allocations({"JobID", "ElapsedRaw", "SubmitLine"},
                         {"--state=CANCELLED", "--starttime=" + format_utc(since, "%FT%T"), "--endtime=now+5minutes"}))
        if (row[1] == "0") jobs.emplace_back(row[0], row[2]);
    return jobs;
}

} // namespace sfit
