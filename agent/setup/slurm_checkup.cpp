#include "agent/setup/checkup.hpp"
#include "agent/slurm/site_query.hpp"

#include <fmt/core.h>

namespace sfit {
namespace {

Finding examine_sampling(std::string_view config, const Site& site) {
    const std::string plugin = config_value(config, "JobAcctGatherType");
    if (!contains(plugin, "linux") && !contains(plugin, "cgroup"))
        return {"memory sampling", Finding::fault, "jobs' memory is not recorded, so sfit can learn only from kills",
                "set measure = true, or ask your administrator for JobAcctGatherType=jobacct_gather/cgroup"};
    if (site.memory.sampling <= Seconds(30))
        return {
            "memory sampling", Finding::ok,
            fmt::format("every {} s; a run under twice that is not trusted for a cut", site.memory.sampling.count())};
    return {"memory sampling", Finding::warning,
            site.memory.sampling > std::chrono::days(1)
                ? "only as a job ends, so peaks are missed"
                : fmt::format("only every {} s, so peaks are missed", site.memory.sampling.count()),
            "set measure = true, or ask your administrator for JobAcctGatherFrequency=task=30"};
}

Finding examine_page_cache(std::string_view config, const Site& site, bool measures) {
    if (!contains(config_value(config, "JobAcctGatherType"), "cgroup") || !site.memory.page_cache)
        return {"page cache", Finding::ok, "it is not counted as a job's memory"};
    if (measures)
        return {"page cache", Finding::ok, "it counts as a job's memory, but your jobs are measured without it"};
    return {"page cache", Finding::warning,
            "it counts as a job's memory, so only kills show a need for more, and jobs that read much are cut less",
            "set measure = true, or put `#SFIT measure` in a script, so that sfit measures true use from inside the "
            "job; or ask your administrator for JobAcctGatherParams=no_file_cache (Slurm 25.11.1 or later)"};
}

Finding examine_job_age(const Site& site) {
    const auto age = site.min_job_age.count();
    if (age == 0 || age >= 60)
        return {"MinJobAge", Finding::ok,
                age == 0 ? "ended jobs are kept" : fmt::format("{} s: time enough to retry a job in place", age)};
    return {"MinJobAge", Finding::warning,
            fmt::format("{} s: a failed job may be forgotten before it is retried, and then gets a new id", age),
            "ask your administrator for MinJobAge=300, and keep the agent running with the systemd unit"};
}

} // namespace

Findings examine_slurm(std::string_view slurm_config, bool measures) {
    const Site site = parse_site({.config = std::string(slurm_config)});
    const bool requeues = config_value(slurm_config, "JobRequeue") != "0";
    return {{"controller", Finding::ok,
             fmt::format("cluster {}, Slurm {}", site.cluster, config_value(slurm_config, "SLURM_VERSION"))},
            site.has_accounting
                ? Finding{"accounting", Finding::ok, "slurmdbd keeps it"}
                : Finding{"accounting", Finding::fault,
                          "there is none, so sfit learns only from the jobs that it watches",
                          "ask your administrator for AccountingStorageType=accounting_storage/slurmdbd; "
                          "until then, set retry = true"},
            examine_sampling(slurm_config, site),
            examine_page_cache(slurm_config, site, measures),
            {"requeue", Finding::ok,
             requeues ? "jobs may be requeued" : "off by default (JobRequeue=0); sfit adds --requeue to opted-in jobs"},
            examine_job_age(site)};
}

} // namespace sfit
