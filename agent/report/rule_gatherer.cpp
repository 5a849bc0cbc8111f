#include "agent/report/rule_gatherer.hpp"

#include "agent/accounting/task_files.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "policy/base/evidence.hpp"

#include <filesystem>

namespace sfit {
namespace {

/// A benchmark leaves out Snakemake itself, which runs in each job, and twice under its Slurm executor.
constexpr Mebibytes snakemake_itself{256};

/// Snakemake's Slurm executor gives all jobs one name, and has the rule in the comment.
void name_after_comment(JobRecord& job) {
    static const Pattern comment(R"re((?s)^rule_(.+?)(?:_wildcards_| \[sfit-was|$))re"
                                 R"re(|\s--comment[= ]['"]?rule_(\S+?)(?:_wildcards_|['"]?(?:\s|$)))re");
    if (const auto rule = comment.capture(job.comment)) job.name = "snakejob." + *rule + ".0.sh";
}

std::string without_colons(std::string name) {
    std::ranges::replace(name, ':', '_');
    return name;
}

/// "2 files, such as a.tsv".
std::string some_files(const Words& paths) {
    return paths.size() == 1 ? paths[0] : fmt::format("{} files, such as {}", paths.size(), paths[0]);
}

} // namespace

RuleGatherer::RuleGatherer(Workflows manager, Instant since)
    : manager_(manager), since_(since), marks_(load_managers()) {
    std::erase_if(marks_, [&](const Manager& each) { return each.name != name_of(manager); });
}

std::string RuleGatherer::rule_of(const Identity& job) const {
    // Without a tag, only the capitals of a process tell its job from one that a person has called nf-rnaseq.
    static const Pattern nextflow(R"((?s)^nf-(?:(.+?)_\(|([A-Z][A-Z0-9_]*)$))");
    static const Pattern snakemake(R"((?s)^snakejob(?:\.(.+)\.[0-9a-f-]+\.sh|_(.+)_[0-9a-f-]+)$)");
    // The wrapper has put the rule in place of the name.
    if (job.application != 0 &&
        job.application == identity_of(ManagedJob{std::string(name_of(manager_)), job.name}, Submission{}).application)
        return job.name;
    return (manager_ == Workflows::nextflow ? nextflow : snakemake).capture(job.name).value_or("");
}

bool RuleGatherer::add(const RunLog& log, const std::string& user) {
    bool has_own = false;
    for (size_t each = 0; each < log.user_count(); ++each) {
        if (!user.empty() && log.user_name(each) != user) continue;
        has_own = true;
        for (Run& run : log.runs_of(each)) {
            const std::string rule = rule_of(run.job.identity);
            if (run.ended < since_ || (rule.empty() && !is_managers_name(marks_, run.job.identity.name))) continue;
            if (!seen_.insert(fmt::format("job {} {}", run.id, run.job.submitted.time_since_epoch().count())).second)
                continue;
            if (rule.empty())
                ++nameless_jobs_;
            else
                jobs_[rule].push_back(std::move(run));
        }
    }
    return has_own;
}

void RuleGatherer::add(const std::string& path, const MemoryAccounting& accounting, const std::string& user) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return add_folder(path);
    SavedLog saved(path, accounting.soft_limits);
    if (manager_ == Workflows::snakemake && (base_name(path) == "Snakefile" || path.ends_with(".smk")))
        return directives_.read_snakefile(path);
    if (add_task_file(saved.lines(), path)) return;
    saved.lines().rewind();
    RunLog log;
    try {
        log = saved.load(accounting, manager_ == Workflows::snakemake ? name_after_comment : nullptr);
    } catch (const Error& error) {
        throw Error("{} is no {}, and no log either: {}", printable(path),
                    manager_ == Workflows::nextflow
                        ? "trace of Nextflow's, which has a header with name or process, and peak_rss or realtime"
                        : "benchmark of Snakemake's, which has a header with s and max_rss",
                    error.what());
    }
    if (!add(log, log.user_count() > 1 ? user : "") && log.size() > 0)
        throw Error("{} has no job of yours; --all-users reports on everyone's", printable(path));
}

void RuleGatherer::add_folder(const std::string& folder) {
    std::set<std::filesystem::path> paths;
    for (std::filesystem::recursive_directory_iterator each(folder), end; each != end; ++each) {
        if (each->path().filename().string().starts_with('.'))
            each.disable_recursion_pending();
        else if (each->is_regular_file())
            paths.insert(each->path());
    }
    Words others;
    for (const std::filesystem::path& path : paths)
        if (LineReader lines(path); !add_task_file(lines, path)) others.push_back(path);
    if (!others.empty())
        notes_.push_back(fmt::format("passed over what cannot be read as a {}: {}",
                                     manager_ == Workflows::nextflow ? "trace" : "benchmark", some_files(others)));
}

bool RuleGatherer::add_task_file(LineReader& lines, const std::string& path) {
    auto runs = (manager_ == Workflows::nextflow ? read_nextflow_trace : read_snakemake_benchmark)(lines, path);
    if (!runs || !seen_.insert("file " + resolved_path(path)).second) return runs.has_value();
    const Instant written = modified_at(path).value_or(since_);
    std::vector<Run> nameless;
    for (Run& run : *runs) {
        const Identity identity = run.job.identity;
        if ((run.ended == Instant{} ? written : run.ended) < since_) continue;
        if (identity.name.empty())
            nameless.push_back(std::move(run));
        else if (identity.program == 0 || seen_.insert(fmt::format("task {}", identity.program)).second)
            add_task(identity.name, std::move(run));
    }
    if (!nameless.empty()) nameless_files_.emplace_back(path, std::move(nameless));
    return true;
}

void RuleGatherer::add_task(const std::string& rule, Run run) {
    WorkflowRule& own = rules_.try_emplace(rule, WorkflowRule{rule}).first->second;
    if (manager_ == Workflows::snakemake) own.unmeasured = snakemake_itself;
    own.runs.push_back(std::move(run));
}

void RuleGatherer::name_files() {
    for (const char* usual : {"Snakefile", "workflow/Snakefile"})
        if (directives_.empty()) directives_.read_snakefile(usual);
    Words paths;
    for (const auto& [path, runs] : nameless_files_) paths.push_back(path);
    const Words by_layout = rules_by_layout(paths);
    std::map<std::string, Words> left_out;
    for (size_t i = 0; i < paths.size(); ++i) {
        Words rules = directives_.rules_of(paths[i]);
        if (directives_.empty() && !by_layout[i].empty()) rules = {by_layout[i]};
        if (rules.size() == 1)
            for (Run& run : nameless_files_[i].second) add_task(rules[0], std::move(run));
        else
            left_out[directives_.empty() ? "its path does not tell the rule; name the Snakefile too"
                     : rules.empty()     ? "no rule of the Snakefile has such a benchmark"
                                         : "it could be of " + join(rules, " or ") + "; --benchmark-extended tells"]
                .push_back(paths[i]);
    }
    if (directives_.empty() && !std::ranges::all_of(by_layout, &std::string::empty))
        notes_.emplace_back("no Snakefile with benchmarks is here or was named, so paths are read as RULE/SAMPLE.tsv, "
                            "SAMPLE.RULE.benchmark.txt or RULE.tsv");
    for (const auto& [why, files] : left_out) notes_.push_back(fmt::format("left out {}: {}", some_files(files), why));
}

/// A name that has lost its colons joins each process that it may stand for.
void RuleGatherer::add_jobs_to_rules() {
    const bool is_nextflow = manager_ == Workflows::nextflow;
    for (const auto& [name, runs] : jobs_)
        if (!is_nextflow || contains(name, ":")) rules_.try_emplace(name, WorkflowRule{name});
    for (const auto& [name, runs] : jobs_) {
        std::vector<WorkflowRule*> meant;
        for (auto& [own, rule] : rules_)
            if (own == name || (is_nextflow && without_colons(own) == name)) meant.push_back(&rule);
        if (meant.empty()) meant.push_back(&(rules_[name] = {name, true}));
        for (WorkflowRule* rule : meant) {
            std::set<std::string> traced;
            for (const Run& run : rule->runs)
                if (evidence_of(run, Resource::memory).measured) traced.insert(run.id);
            std::ranges::copy_if(runs, std::back_inserter(rule->runs),
                                 [&](const Run& run) { return !traced.contains(run.id); });
        }
    }
}

RuleGatherer::Gathered RuleGatherer::finish() {
    if (!nameless_files_.empty()) name_files();
    add_jobs_to_rules();
    if (nameless_jobs_ > 0)
        notes_.push_back(fmt::format("left out {} whose rule is not on record; give a log for which sacct has printed "
                                     "Comment or SubmitLine",
                                     counted(nameless_jobs_, "job")));
    Gathered gathered{.notes = std::move(notes_)};
    for (auto& [name, rule] : rules_) gathered.rules.push_back(std::move(rule));
    return gathered;
}

} // namespace sfit
