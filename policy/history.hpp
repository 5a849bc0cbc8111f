#pragma once

#include "policy/job.hpp"
#include "policy/ledger.hpp"

#include <vector>

namespace sfit {

/// What one submission proved about one resource.
struct Proof {
    Evidence need;
    double granted = 0;  ///< the largest limit that it ran with
    double sufficed = 0; ///< the largest limit under which it completed
    double retrying = 0; ///< the limit of a retry that has not ended
};

/// One submission's attempts and array tasks, merged so that the worst of them speaks.
struct PastJob {
    std::string id;
    Job job;
    PerResource<Proof> proof;
    Instant ended;
    Ending ending = Ending::unknown;
    bool killed_by_cut = false;
    int runs = 1;
    std::uint64_t id_key = 0;
    std::uint64_t family = 0;
};

struct Relative {
    const PastJob* past; ///< valid until the history changes
    float kinship;
    bool twin; ///< of the family, with the same request and CPUs
};

/// One user's ended jobs, bounded in size.
class History {
public:
    History() = default;
    History(std::vector<PastJob> jobs, const Ledger& ledger) : jobs_(std::move(jobs)), ledger_(ledger) {}

    /// Runs must arrive in the order in which they ended.
    void add(const Run& run);

    /// Notes the limits of a retry in flight, so that the job's next submission gets no less.
    void note_retry(std::string_view id, const Resources& limits);

    /// Drops the jobs least likely to be anyone's relative, keeping a few of each family.
    void compact();

    /// At most 40 jobs, newest first: the latest overall, of the family, and of its twins.
    std::vector<Relative> relatives(const Job& job) const;

    const std::vector<PastJob>& jobs() const { return jobs_; }
    const Ledger& ledger() const { return ledger_; }

private:
    std::vector<PastJob> jobs_;
    Ledger ledger_;
};

} // namespace sfit
