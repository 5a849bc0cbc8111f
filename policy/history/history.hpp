#pragma once

#include "policy/history/similarity.hpp"
#include "policy/history/stats.hpp"

#include <vector>

namespace sfit {

/// An array's tasks are counted in bands of need, two to each doubling, of which this one ends at the request.
constexpr size_t task_bands = 24;
constexpr size_t band_of_request = 15;
/// The upper end of a band, as log(need / request).
float band_end(size_t band);

/// What one submission proved about one resource.
struct ObservedNeed {
    Evidence need;
    double granted = 0;               ///< the largest limit that it ran with
    double sufficed = 0;              ///< the largest limit under which it completed
    double retrying = 0;              ///< the limit of a retry that has not ended
    double projected = 0;             ///< the most that the progress in a log has shown
    std::vector<std::uint32_t> tasks; ///< for an array, how many are in each band

    /// Its tasks that have shown a need; one for a job that is no array.
    double runs() const;
    /// The share of its tasks that needed more than the request; one for a job that is no array.
    double share_beyond_request() const;
    /// Whether a log's progress says how much is needed, and no run has completed to tell better.
    bool is_projected() const { return projected > 0 && projected >= need.lower && !need.is_bounded(); }
};

/// The attempts of one submission, or of one group of an array's tasks, merged so that the worst of them speaks.
struct PastJob {
    std::string id;
    Job job;
    PerResource<ObservedNeed> observed;
    Instant ended;
    Ending ending = Ending::unknown;
    bool killed_by_cut = false;
    double busy_cores = 0; ///< on average, if a run completed and lasted long enough to tell
    std::string partition; ///< of its latest run, if that was not its first's
    bool sampled = false;  ///< a run completed, and the probe saw its true use
    Idle idle = Idle::no;  ///< of its latest run
};

/// The little of a past job that scans of the whole history read, packed so that they are fast.
struct JobKey {
    Instant submitted;
    Instant ended;
    std::uint32_t id_key = 0;
    std::uint32_t family = 0; ///< as History::family_of() gave it
    std::uint32_t name = 0;   ///< as family_key() gives it
    std::uint32_t invocation = 0;
    std::uint32_t time_key = 0; ///< of the requested time and the partition
    std::uint32_t size_key = 0; ///< of the requested CPUs and memory
    float time_share = 0;
    Ending ending = Ending::unknown; ///< under its owner's own limits
    int completed_runs = 0;
    int completed_beyond = 0; ///< of those, the ones that took longer than its request
    int lost_beyond = 0;      ///< the runs that took longer too, and led to no completion
    std::array<std::uint16_t, 3> name_clusters{};
    std::uint16_t killed_by_cut = 0;

    bool repeats(const JobKey& o) const {
        return family == o.family && time_key == o.time_key && size_key == o.size_key;
    }
};
/// With the job's own key for its family.
JobKey job_key_of(const Job& job);

struct SimilarJob {
    const PastJob* past; ///< valid until the history changes
    float similarity;
    bool is_repeat; ///< a repeat is of the family, with the same request and CPUs
    /// The factors on its bounds that would give the job's, by their inputs and parameters.
    struct Scale {
        double lower = 1;
        double upper = 1;
        std::string parameter; ///< that its family's need follows
    };
    PerResource<Scale> scale;

    bool is_of_family() const { return similarity >= family_similarity; }
    /// Whether it is of the family, and has completed or has run out of this.
    bool tells_of(Resource resource) const;
    /// Its bounds, as they would be with the job's input and parameters.
    Evidence need(Resource resource) const;
};

/// One user's ended jobs, bounded in size.
class History {
public:
    /// Runs must arrive in the order in which they ended.
    void add(const Run& run);

    /// Notes the limits of a retry in flight, so that the job's next submission gets no less.
    void note_retry(std::string_view id, const Identity& identity, const Resources& limits);

    /// Drops the jobs least likely to be like any other, keeping a few of each family.
    void compact();

    /// The key of the latest past job's family that this job is like enough to be of; or else a key of its own.
    std::uint32_t family_of(const Identity& identity) const;
    /// job_key_of(), with that family.
    JobKey key_for(const Job& job) const;

    /// At most 40 jobs, newest first: the latest overall, with a like name, of the family, and repeats. After them
    /// come, however old, a few of the family that resemble it wholly, and the last repeat that ran out of memory if
    /// none has fitted since.
    std::vector<SimilarJob> similar_jobs(const Job& job) const;

    /// Newest first, up to 100 jobs of the family with this one's name but for its numbers, and with its CPUs and
    /// request of memory.
    std::vector<SimilarJob> namesakes(const Job& job) const;

    /// The longest of the last few repeats that completed beyond their request of time, however old, unless a run has
    /// since outlasted what they call for; or else zero. A timeout at the request says nothing against them.
    double longest_beyond_request(const Job& job) const;

    /// For each of a name's first elements: how much more often than the user's other recent jobs
    /// those with an element of the same cluster have failed.
    std::array<float, 3> element_failures(const NameShape& name) const;

    const std::vector<PastJob>& jobs() const { return jobs_; }
    /// One for each of jobs().
    const std::vector<JobKey>& job_keys() const { return job_keys_; }
    const UserStats& user_stats() const { return user_stats_; }
    const RetryStats& retry_stats() const { return retry_stats_; }
    const ModelScores& model_scores() const { return model_scores_; }
    ModelScores& model_scores() { return model_scores_; }

    /// For the snapshot. The wrapper has no use for the retry statistics.
    friend void fields(History& history, auto&& visit) {
        visit("jobs", history.jobs_);
        visit("job_keys", history.job_keys_);
        visit("user_stats", history.user_stats_);
        visit("model_scores", history.model_scores_);
    }

private:
    /// Of the job's repeats, unless one has fitted into its request since.
    const PastJob* latest_memory_kill(const Job& job, const JobKey& own) const;
    /// Once the probe has seen the true use of enough of a family's jobs, the mere upper bounds of its earlier ones
    /// would only hold cuts back.
    void forget_upper_bounds(std::uint32_t family);
    PerResource<RepeatNeeds> repeat_needs(const JobKey& own) const;

    std::vector<PastJob> jobs_;
    std::vector<JobKey> job_keys_;
    UserStats user_stats_;
    ModelScores model_scores_;
    RetryStats retry_stats_;
};

} // namespace sfit
