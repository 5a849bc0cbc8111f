#pragma once

#include "policy/base/job.hpp"
#include "policy/base/text.hpp"
#include "policy/forecast/need.hpp"

#include <map>

namespace sfit {

/// What some jobs did. An array's task is a job, and a job's retries are part of it.
struct Tally {
    std::int64_t jobs = 0;
    std::map<Ending, std::int64_t> first_endings;
    std::int64_t rescued = 0; ///< ran out of something, and completed on a retry
    std::int64_t cut = 0;
    std::int64_t killed_by_cut = 0;

    double core_hours = 0;      ///< of all attempts, as they ran
    double lost_to_cuts = 0;    ///< of those
    PerResource<double> saved;  ///< by cuts, less the attempts that they killed: core-hours and GiB-hours reserved
    PerResource<double> added;  ///< by raises at submission
    PerResource<double> asked;  ///< by the completed jobs whose use is known, in the same units
    PerResource<double> used;   ///< by the same jobs
    double cpu_hours_asked = 0; ///< by the completed jobs whose CPU time is known
    double cpu_hours_used = 0;
    std::int64_t beyond_memory = 0; ///< completed, though recorded as using more memory than they had

    std::int64_t ended(Ending ending) const;
};

/// The median request, and the median and largest use of the completed jobs. Zero where it is not known.
struct Usage {
    double requested = 0;
    double typical = 0;
    double peak = 0;
};

struct FamilyUsage {
    std::string user;
    std::string name; ///< with # for the numbers and * for the letters that vary
    Tally tally;
    PerResource<Usage> usage;
    Usage cpus;
    Words suggestion; ///< sbatch options; none until three runs have shown a need
};

struct UsageReport {
    Instant from;
    Instant until;
    std::int64_t users = 0;
    Tally total;
    std::vector<FamilyUsage> families; ///< most core-hours first
};

UsageReport summarise_usage(const std::vector<Run>& by_end, const Model& model);

/// The next of 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6 and 8 times a power of ten, in the unit that people would write.
double round_up_nicely(Resource resource, double amount);

} // namespace sfit
