#include "policy/history/history.hpp"

#include "policy/base/numbers.hpp"
#include "policy/base/text.hpp"
#include "policy/history/trend.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <unordered_map>

namespace sfit {
namespace {

constexpr size_t compacted_size = 1500;
constexpr size_t always_kept = 300;
constexpr int kept_per_family = 24;

constexpr int latest_wanted = 8;
constexpr int namesakes_wanted = 6;
constexpr int family_wanted = 11;
constexpr int repeats_wanted = 15;
constexpr size_t most_namesakes = 100;

std::uint32_t key_of(std::uint64_t hash, double number = 0) {
    return static_cast<std::uint32_t>(
        ((hash ^ static_cast<std::uint64_t>(std::clamp(number, 0.0, 1e18))) * 0x9e3779b97f4a7c15) >> 32U);
}

void merge(ObservedNeed& observed, const Run& run, Resource resource) {
    const double granted = run.granted[resource];
    const Evidence evidence = evidence_of(run, resource);
    Evidence& need = observed.need;
    // Completing under a larger limit answers a kill; completing under the same one does not.
    const bool unanswered =
        need.killed && !need.is_bounded() && granted <= observed.granted && evidence.lower <= need.lower;
    if (evidence.killed && evidence.lower >= need.upper) {
        need = {};
    } else if (evidence.is_bounded() && !unanswered) {
        need.measured = evidence.measured && (need.measured || !need.is_bounded());
        need.upper = need.is_bounded() ? std::max(need.upper, evidence.upper) : evidence.upper;
        // A peak far below the limit that killed it before has missed a spike.
        if (need.killed && resource == Resource::memory && need.upper < numbers::near_limit * need.lower)
            need = {need.lower, granted, true, false};
    }
    need.killed = need.killed || evidence.killed;
    need.lower = std::max(need.lower, evidence.lower);
    need.upper = std::max(need.upper, need.lower);
    observed.granted = std::max(observed.granted, granted);
    if (resource == Resource::time) observed.projected = std::max(observed.projected, seconds_in(run.projected));
    if (run.ending == Ending::completed) observed.sufficed = std::max(observed.sufficed, granted);
}

/// A killed task counts at twice its limit, and its retries are not counted again.
void count_task(ObservedNeed& observed, const Run& run, Resource resource) {
    const Evidence need = evidence_of(run, resource);
    const double request = run.job.request[resource];
    if (request <= 0 || run.attempt > 1 || (!need.killed && !need.is_bounded())) return;
    // An upper bound shows no need beyond the request.
    const double amount = need.killed            ? 2 * need.lower
                          : need.lower > request ? need.upper
                                                 : std::min(need.upper, request);
    const double band = std::ceil(2 * std::log2(amount / request) - 1e-6) + band_of_request;
    observed.tasks.resize(task_bands);
    ++observed.tasks[static_cast<size_t>(std::clamp(band, 0.0, task_bands - 1.0))];
}

void count_beyond_request(JobKey& key, const Run& run) {
    const Seconds request = run.job.request.time;
    if (run.ending == Ending::completed && run.elapsed > request) {
        ++key.completed_beyond;
        // The retries before this one were steps on the way.
        key.lost_beyond = std::max(key.lost_beyond - std::max(run.attempt - 2, 0), 0);
    } else if (spent_by_raise(run) > 0 || (run.ending == Ending::timeout && run.granted.time > request)) {
        ++key.lost_beyond;
    }
}

Ending ending_as_requested(const PastJob& past) {
    for (const Resource resource : {Resource::memory, Resource::time}) {
        const Evidence& need = past.observed[resource].need;
        const double request = past.job.request[resource];
        const bool beyond = need.killed ? need.lower >= request : need.is_bounded() && need.lower > request;
        if (request > 0 && beyond) return resource == Resource::time ? Ending::timeout : Ending::out_of_memory;
    }
    return past.killed_by_cut && exhausted(past.ending) ? Ending::unknown : past.ending;
}

/// Whether a run with this id and identity is merged into the past job.
bool is_part_of(const PastJob& past, std::string_view id, const Identity& identity) {
    const Identity& own = past.job.identity;
    return past.id == array_id(id) && own.name == identity.name &&
           (past.id == id || (own.input_bytes == identity.input_bytes && own.parameters == identity.parameters));
}

} // namespace

float band_end(size_t band) { return (static_cast<float>(band) - band_of_request) * std::numbers::ln2_v<float> / 2; }

double ObservedNeed::runs() const { return std::max(1.0, std::accumulate(tasks.begin(), tasks.end(), 0.0)); }

double ObservedNeed::share_beyond_request() const {
    if (tasks.empty()) return 1;
    return std::accumulate(tasks.begin() + band_of_request + 1, tasks.end(), 0.0) / runs();
}

bool SimilarJob::tells_of(Resource resource) const {
    const Evidence& own = past->observed[resource].need;
    return is_of_family() && (own.is_bounded() || own.killed);
}

Evidence SimilarJob::need(Resource resource) const {
    Evidence scaled = past->observed[resource].need;
    scaled.lower *= scale[resource].lower;
    scaled.upper *= scale[resource].upper;
    return scaled;
}

std::uint32_t History::family_of(const Identity& identity) const {
    constexpr int most_compared = 20;
    const JobKey own = job_key_of({identity});
    int left = most_compared;
    for (size_t at = jobs_.size(); at-- > 0 && left > 0;) {
        const JobKey& key = job_keys_[at];
        const Identity& past = jobs_[at].job.identity;
        const bool may_be_like =
            key.family == own.family || key.name_clusters[0] == own.name_clusters[0] ||
            (own.invocation != 0 && (key.invocation == own.invocation || past.program == identity.program));
        if (!may_be_like || (own.name_clusters[0] == 0 && own.invocation == 0 && key.family != own.family)) continue;
        if (similarity(identity, past) >= family_similarity) return key.family;
        --left;
    }
    return own.family;
}

JobKey History::key_for(const Job& job) const {
    JobKey key = job_key_of(job);
    key.family = family_of(job.identity);
    return key;
}

JobKey job_key_of(const Job& job) {
    const std::uint32_t name = key_of(family_key(job.identity));
    return {.submitted = job.submitted,
            .family = name,
            .name = name,
            .invocation = job.identity.invocation == 0 ? 0 : key_of(job.identity.invocation),
            .time_key = key_of(fingerprint(job.partition), job.request[Resource::time]),
            .size_key = key_of(static_cast<std::uint64_t>(job.cpus) << 40U, job.request.memory.count * 16),
            .name_clusters = shape_of(job.identity.name).clusters};
}

void History::add(const Run& run) {
    constexpr Seconds shortest_for_cpu_use{30};
    JobKey key = key_for(run.job);
    user_stats_.add(run, repeat_needs(key));
    retry_stats_.add(run);
    const std::string_view id = array_id(run.id);
    PastJob past{.id = std::string(id), .job = run.job};
    key.id_key = key_of(fingerprint(id));
    bool first = true;
    if (run.attempt > 1 || id != run.id) {
        for (auto at = std::ssize(jobs_) - 1; first && at >= 0; --at) {
            const auto earlier = job_keys_.begin() + at;
            if (earlier->id_key != key.id_key || !is_part_of(jobs_[static_cast<size_t>(at)], run.id, run.job.identity))
                continue;
            first = false;
            key = *earlier;
            past = std::move(jobs_[static_cast<size_t>(at)]);
            job_keys_.erase(earlier);
            jobs_.erase(jobs_.begin() + at);
        }
    }
    for (const Resource resource : all_resources) merge(past.observed[resource], run, resource);
    for (const Resource resource : all_resources)
        if (id != run.id) count_task(past.observed[resource], run, resource);
    past.idle = idleness_of(run);
    if (first || run.attempt > 1 || run.ending != Ending::completed) past.ending = run.ending;
    if (run.job.partition != past.job.partition) past.partition = run.job.partition;
    past.killed_by_cut = past.killed_by_cut || killed_by_cut(run);
    if (run.ending == Ending::completed && run.elapsed >= shortest_for_cpu_use)
        past.busy_cores = std::max(past.busy_cores, seconds_in(run.cpu_time) / run.elapsed_seconds());

    const bool newly_sampled = !past.sampled && run.ending == Ending::completed && run.peak.sampled;
    past.sampled = past.sampled || newly_sampled;

    key.ended = past.ended = run.ended;
    key.ending = ending_as_requested(past);
    key.time_share =
        static_cast<float>(past.observed.time.need.amount() / std::max(past.job.request[Resource::time], 60.0));
    key.completed_runs += run.ending == Ending::completed ? 1 : 0;
    count_beyond_request(key, run);
    key.killed_by_cut = past.killed_by_cut ? 1 : 0;
    jobs_.push_back(std::move(past));
    job_keys_.push_back(key);
    if (newly_sampled) forget_upper_bounds(key.family);
    if (jobs_.size() >= compacted_size + always_kept) compact();
}

void History::forget_upper_bounds(std::uint32_t family) {
    std::vector<PastJob*> members;
    for (size_t at = 0; at < jobs_.size(); ++at)
        if (job_keys_[at].family == family) members.push_back(&jobs_[at]);
    if (std::ranges::count_if(members, &PastJob::sampled) < numbers::runs_before_a_cut) return;
    for (PastJob* past : members)
        if (Evidence& need = past->observed.memory.need; !past->sampled && need.lower <= 0) need = {};
}

PerResource<RepeatNeeds> History::repeat_needs(const JobKey& own) const {
    constexpr size_t recent = 400;
    PerResource<RepeatNeeds> needs;
    int wanted = 5;
    for (size_t at = job_keys_.size(); wanted > 0 && at-- > 0 && at + recent >= job_keys_.size();) {
        const JobKey& key = job_keys_[at];
        if (!key.repeats(own) || key.ended >= own.submitted) continue;
        bool telling = false;
        for (const Resource resource : all_resources) {
            const Evidence& need = jobs_[at].observed[resource].need;
            if (need.kind() < Evidence::Kind::killed) continue;
            telling = true;
            if (needs[resource].last <= 0) needs[resource].last = need.amount();
            needs[resource].largest = std::max(needs[resource].largest, need.amount());
        }
        wanted -= telling ? 1 : 0;
    }
    return needs;
}

void History::note_retry(std::string_view id, const Identity& identity, const Resources& limits) {
    retry_stats_.note_retry(id);
    const auto past =
        std::find_if(jobs_.rbegin(), jobs_.rend(), [&](const PastJob& job) { return is_part_of(job, id, identity); });
    if (past == jobs_.rend()) return;
    for (const Resource resource : all_resources)
        past->observed[resource].retrying = std::max(past->observed[resource].retrying, limits[resource]);
}

void History::compact() {
    std::unordered_map<std::uint32_t, int> seen;
    std::unordered_map<std::uint32_t, int> kills_seen;
    std::vector<PastJob> jobs;
    std::vector<JobKey> job_keys;
    for (size_t at = jobs_.size(); at-- > 0 && jobs.size() < compacted_size;) {
        const JobKey& key = job_keys_[at];
        const std::uint32_t repeats = key.family ^ key.time_key ^ key.size_key;
        // What raises have shown is kept apart, since a burst of timeouts at the request would push it out.
        const std::uint32_t kind = key.completed_beyond > 0 ? 1 : key.lost_beyond > 0 ? 2 : 0;
        const bool latest_kill = key.ending == Ending::out_of_memory && ++kills_seen[repeats] == 1;
        if (++seen[repeats + kind] > kept_per_family && jobs.size() >= always_kept && !latest_kill) continue;
        jobs.push_back(std::move(jobs_[at]));
        job_keys.push_back(key);
    }
    jobs_.assign(std::move_iterator(jobs.rbegin()), std::move_iterator(jobs.rend()));
    job_keys_.assign(job_keys.rbegin(), job_keys.rend());
}

std::vector<SimilarJob> History::similar_jobs(const Job& job) const {
    const JobKey own = key_for(job);
    std::vector<SimilarJob> chosen;
    chosen.reserve(latest_wanted + namesakes_wanted + family_wanted + repeats_wanted);
    int latest = latest_wanted;
    int namesakes = own.name_clusters[0] != 0 ? namesakes_wanted : 0;
    int family_jobs = family_wanted;
    int repeats = repeats_wanted;
    for (size_t at = jobs_.size(); at-- > 0 && latest + family_jobs + repeats > 0;) {
        const JobKey& key = job_keys_[at];
        const bool like_family = key.family == own.family || (own.invocation != 0 && key.invocation == own.invocation);
        const bool like_name = key.name_clusters[0] == own.name_clusters[0];
        // The keys are only a sieve, which spares most jobs the cost of similarity().
        if (latest == 0 &&
            !(like_family ? family_jobs > 0 || key.size_key == own.size_key : like_name && namesakes > 0))
            continue;
        const PastJob& past = jobs_[at];
        const bool same_shape = past.job.request == job.request && past.job.cpus == job.cpus;
        if (latest == 0 && like_family && family_jobs == 0 && !(same_shape && repeats > 0)) continue;
        const float closeness = similarity(job.identity, past.job.identity);
        const bool of_family = closeness >= family_similarity;
        const bool is_repeat = of_family && same_shape;
        int& places = latest > 0 ? latest : is_repeat && repeats > 0 ? repeats : of_family ? family_jobs : namesakes;
        if (places == 0) continue;
        --places;
        chosen.push_back({&past, closeness, is_repeat});
    }
    const auto add_older = [&](const PastJob& past) {
        const float closeness = similarity(job.identity, past.job.identity);
        if (closeness >= family_similarity && std::ranges::count(chosen, &past, &SimilarJob::past) == 0)
            chosen.push_back({&past, closeness, past.job.request == job.request && past.job.cpus == job.cpus});
    };
    int resembling = own.invocation != 0 && repeats == 0 ? numbers::runs_heard : 0;
    for (size_t at = jobs_.size(); resembling > 0 && at-- > 0;) {
        const Identity& past = jobs_[at].job.identity;
        if (job_keys_[at].family != own.family || past.arguments == 0 || differences(job.identity, past) > 0) continue;
        add_older(jobs_[at]);
        --resembling;
    }
    // Where peaks prove nothing, a raise that works leaves no sign that it was needed, however often it is made.
    if (const PastJob* killed = repeats == 0 ? latest_memory_kill(job, own) : nullptr) add_older(*killed);
    for (const Resource resource : all_resources) scale_by_trends(job, resource, chosen);
    return chosen;
}

std::vector<SimilarJob> History::namesakes(const Job& job) const {
    const JobKey own = job_key_of(job);
    std::vector<SimilarJob> chosen;
    for (size_t at = jobs_.size(); at-- > 0 && chosen.size() < most_namesakes;) {
        if (job_keys_[at].name != own.name || job_keys_[at].size_key != own.size_key) continue;
        const PastJob& past = jobs_[at];
        if (const float closeness = similarity(job.identity, past.job.identity); closeness >= family_similarity)
            chosen.push_back({&past, closeness, past.job.request == job.request});
    }
    scale_by_trends(job, Resource::memory, chosen);
    return chosen;
}

const PastJob* History::latest_memory_kill(const Job& job, const JobKey& own) const {
    for (size_t at = job_keys_.size(); at-- > 0;) {
        const JobKey& key = job_keys_[at];
        if (!key.repeats(own)) continue;
        if (key.ending == Ending::out_of_memory) return &jobs_[at];
        if (jobs_[at].observed.memory.need.upper <= job.request.memory.count &&
            differences(job.identity, jobs_[at].job.identity) == 0)
            break;
    }
    return nullptr;
}

double History::longest_beyond_request(const Job& job) const {
    const JobKey own = key_for(job);
    double longest = 0;
    double outlasted = 0;
    int wanted = numbers::runs_heard;
    for (size_t at = job_keys_.size(); wanted > 0 && at-- > 0;) {
        const JobKey& key = job_keys_[at];
        if (!key.repeats(own)) continue;
        const double need = jobs_[at].observed.time.need.lower;
        if (key.completed_beyond > 0) {
            longest = std::max(longest, need);
            --wanted;
        } else if (key.lost_beyond > 0 && longest == 0) {
            outlasted = std::max(outlasted, need);
        }
    }
    return outlasted < numbers::headroom * longest ? longest : 0;
}

std::array<float, 3> History::element_failures(const NameShape& name) const {
    constexpr size_t recent = 200;
    std::array<float, 3> excess{};
    std::array<float, 3> counts{};
    double usual = 0;
    for (const FadingMean& rate : user_stats_.failure_rates) usual += rate.value;
    for (size_t at = job_keys_.size() - std::min(job_keys_.size(), recent); at < job_keys_.size() && name.elements > 0;
         ++at) {
        const auto outcome = outcome_of(job_keys_[at].ending);
        for (size_t i = 0; i < excess.size() && outcome; ++i) {
            if (name.clusters.at(i) == 0 || name.clusters.at(i) != job_keys_[at].name_clusters.at(i)) continue;
            excess.at(i) += (outcome == JobOutcome::completes ? 0.0F : 1.0F) - static_cast<float>(usual);
            counts.at(i) += 1;
        }
    }
    for (size_t i = 0; i < excess.size(); ++i) excess.at(i) /= counts.at(i) + 2;
    return excess;
}

} // namespace sfit
