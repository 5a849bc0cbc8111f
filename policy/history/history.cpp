#include "policy/history/history.hpp"

#include "policy/base/text.hpp"
#include "policy/history/similarity.hpp"

#include <algorithm>
#include <unordered_map>

namespace sfit {
namespace {

constexpr size_t compacted_size = 1500;
constexpr size_t always_kept = 300;
constexpr int kept_per_family = 24;

constexpr int latest_wanted = 8;
constexpr int namesakes_wanted = 6;
constexpr int family_wanted = 11;
constexpr int twins_wanted = 15;

std::uint32_t key_of(std::uint64_t hash, double number = 0) {
    return static_cast<std::uint32_t>(
        ((hash ^ static_cast<std::uint64_t>(std::clamp(number, 0.0, 1e18))) * 0x9e3779b97f4a7c15) >> 32U);
}

void merge(Proof& proof, const Run& run, Resource resource) {
    const double granted = run.granted[resource];
    const Evidence evidence = evidence_of(run, resource);
    Evidence& need = proof.need;
    // Completing under a larger limit answers a kill; completing under the same one does not.
    const bool unanswered =
        need.killed && !need.is_bounded() && granted <= proof.granted && evidence.lower <= need.lower;
    if (evidence.killed && evidence.lower >= need.upper) {
        need = {};
    } else if (evidence.is_bounded() && !unanswered) {
        need.measured = evidence.measured && (need.measured || !need.is_bounded());
        need.upper = need.is_bounded() ? std::max(need.upper, evidence.upper) : evidence.upper;
        // The peak that killed it before was missed this time.
        if (need.killed && need.upper <= need.lower) need = {need.lower, granted, true, false};
    }
    need.killed = need.killed || evidence.killed;
    need.lower = std::max(need.lower, evidence.lower);
    need.upper = std::max(need.upper, need.lower);
    proof.granted = std::max(proof.granted, granted);
    if (run.ending == Ending::completed) proof.sufficed = std::max(proof.sufficed, granted);
}

Ending ending_as_requested(const PastJob& past) {
    for (const Resource resource : {Resource::memory, Resource::time}) {
        const Evidence& need = past.proof[resource].need;
        const double request = past.job.request[resource];
        const bool beyond = need.killed ? need.lower >= request : need.is_bounded() && need.lower > request;
        if (request > 0 && beyond) return resource == Resource::time ? Ending::timeout : Ending::out_of_memory;
    }
    return past.killed_by_cut && exhausted(past.ending) ? Ending::unknown : past.ending;
}

} // namespace

Trace trace_of(const Job& job) {
    return {.submitted = job.submitted,
            .family = key_of(family_key(job.identity)),
            .invocation = job.identity.invocation == 0 ? 0 : key_of(job.identity.invocation),
            .time_key = key_of(fingerprint(job.partition), job.request[Resource::time]),
            .size_key = key_of(static_cast<std::uint64_t>(job.cpus) << 40U, job.request.memory.count * 16),
            .name_clusters = shape_of(job.identity.name).clusters};
}

void History::add(const Run& run) {
    constexpr Seconds shortest_for_cpu_use{30};
    Trace trace = trace_of(run.job);
    ledger_.add(run, twin_needs(trace));
    experience_.add(run);
    const std::string_view id = array_id(run.id);
    PastJob past{.id = std::string(id), .job = run.job};
    trace.id_key = key_of(fingerprint(id));
    bool first = true;
    if (run.attempt > 1 || id != run.id) {
        for (auto at = std::ssize(jobs_) - 1; first && at >= 0; --at) {
            const auto earlier = traces_.begin() + at;
            if (earlier->id_key != trace.id_key || earlier->family != trace.family) continue;
            first = false;
            trace = *earlier;
            past = std::move(jobs_[static_cast<size_t>(at)]);
            traces_.erase(earlier);
            jobs_.erase(jobs_.begin() + at);
        }
    }
    for (const Resource resource : all_resources) merge(past.proof[resource], run, resource);
    if (first || run.attempt > 1 || run.ending != Ending::completed) past.ending = run.ending;
    if (run.job.partition != past.job.partition) past.partition = run.job.partition;
    past.killed_by_cut = past.killed_by_cut || killed_by_cut(run);
    if (run.ending == Ending::completed && run.elapsed >= shortest_for_cpu_use)
        past.busy_cores = std::max(past.busy_cores, static_cast<double>(run.cpu_time.count()) / run.elapsed_seconds());

    trace.ended = past.ended = run.ended;
    trace.ending = ending_as_requested(past);
    trace.time_share =
        static_cast<float>(past.proof.time.need.amount() / std::max(past.job.request[Resource::time], 60.0));
    trace.completed_runs += run.ending == Ending::completed ? 1 : 0;
    trace.killed_by_cut = past.killed_by_cut ? 1 : 0;
    jobs_.push_back(std::move(past));
    traces_.push_back(trace);
    if (jobs_.size() >= compacted_size + always_kept) compact();
}

PerResource<TwinNeeds> History::twin_needs(const Trace& own) const {
    constexpr size_t recent = 400;
    PerResource<TwinNeeds> needs;
    int wanted = 5;
    for (size_t at = traces_.size(); wanted > 0 && at-- > 0 && at + recent >= traces_.size();) {
        const Trace& trace = traces_[at];
        if (trace.family != own.family || trace.time_key != own.time_key || trace.size_key != own.size_key ||
            trace.ended >= own.submitted)
            continue;
        bool telling = false;
        for (const Resource resource : all_resources) {
            const Evidence& need = jobs_[at].proof[resource].need;
            if (need.kind() < Evidence::Kind::killed) continue;
            telling = true;
            if (needs[resource].last <= 0) needs[resource].last = need.amount();
            needs[resource].largest = std::max(needs[resource].largest, need.amount());
        }
        wanted -= telling ? 1 : 0;
    }
    return needs;
}

void History::note_retry(std::string_view id, const Resources& limits) {
    experience_.note_retry(id);
    const auto past =
        std::find_if(jobs_.rbegin(), jobs_.rend(), [&](const PastJob& job) { return job.id == array_id(id); });
    if (past == jobs_.rend()) return;
    for (const Resource resource : all_resources)
        past->proof[resource].retrying = std::max(past->proof[resource].retrying, limits[resource]);
}

void History::compact() {
    std::unordered_map<std::uint32_t, int> seen;
    std::unordered_map<std::uint32_t, int> kills_seen;
    std::vector<PastJob> jobs;
    std::vector<Trace> traces;
    for (size_t at = jobs_.size(); at-- > 0 && jobs.size() < compacted_size;) {
        const Trace& trace = traces_[at];
        const std::uint32_t twins = trace.family ^ trace.time_key ^ trace.size_key;
        const bool latest_kill = trace.ending == Ending::out_of_memory && ++kills_seen[twins] == 1;
        if (++seen[twins] > kept_per_family && jobs.size() >= always_kept && !latest_kill) continue;
        jobs.push_back(std::move(jobs_[at]));
        traces.push_back(trace);
    }
    std::reverse(jobs.begin(), jobs.end());
    std::reverse(traces.begin(), traces.end());
    jobs_ = std::move(jobs);
    traces_ = std::move(traces);
}

std::vector<Relative> History::relatives(const Job& job) const {
    const Trace own = trace_of(job);
    std::vector<Relative> chosen;
    chosen.reserve(latest_wanted + namesakes_wanted + family_wanted + twins_wanted);
    int latest = latest_wanted;
    int namesakes = own.name_clusters[0] != 0 ? namesakes_wanted : 0;
    int kin = family_wanted;
    int twins = twins_wanted;
    for (size_t at = jobs_.size(); at-- > 0 && latest + kin + twins > 0;) {
        const Trace& trace = traces_[at];
        const bool like_family =
            trace.family == own.family || (own.invocation != 0 && trace.invocation == own.invocation);
        const bool like_name = trace.name_clusters[0] == own.name_clusters[0];
        // The keys are only a sieve, which spares most jobs the cost of kinship().
        if (latest == 0 && !(like_family ? kin > 0 || trace.size_key == own.size_key : like_name && namesakes > 0))
            continue;
        const PastJob& past = jobs_[at];
        const bool same_shape = past.job.request == job.request && past.job.cpus == job.cpus;
        if (latest == 0 && like_family && kin == 0 && !(same_shape && twins > 0)) continue;
        const float closeness = kinship(job.identity, past.job.identity);
        const bool of_family = closeness >= family_kinship;
        const bool twin = of_family && same_shape;
        int& places = latest > 0 ? latest : twin && twins > 0 ? twins : of_family ? kin : namesakes;
        if (places == 0) continue;
        --places;
        chosen.push_back({&past, closeness, twin});
    }
    // Where peaks prove nothing, a raise that works leaves no sign that it was needed, however often it is made.
    const PastJob* killed = twins == 0 ? latest_memory_kill(job) : nullptr;
    if (killed != nullptr &&
        std::none_of(chosen.begin(), chosen.end(), [&](const Relative& r) { return r.past == killed; }))
        chosen.push_back({killed, kinship(job.identity, killed->job.identity), true});
    return chosen;
}

const PastJob* History::latest_memory_kill(const Job& job) const {
    const Trace own = trace_of(job);
    for (size_t at = traces_.size(); at-- > 0;) {
        const Trace& trace = traces_[at];
        if (trace.family != own.family || trace.size_key != own.size_key || trace.time_key != own.time_key) continue;
        if (trace.ending == Ending::out_of_memory) return &jobs_[at];
        if (jobs_[at].proof.memory.need.upper <= job.request.memory.count) break;
    }
    return nullptr;
}

std::array<float, 3> History::element_failures(const NameShape& name) const {
    constexpr size_t recent = 200;
    std::array<float, 3> excess{};
    std::array<float, 3> counts{};
    double usual = 0;
    for (const FadingMean& rate : ledger_.failure_rates) usual += rate.value;
    for (size_t at = traces_.size() - std::min(traces_.size(), recent); at < traces_.size() && name.elements > 0;
         ++at) {
        const auto outcome = outcome_of(traces_[at].ending);
        for (size_t i = 0; i < excess.size() && outcome; ++i) {
            if (name.clusters.at(i) == 0 || name.clusters.at(i) != traces_[at].name_clusters.at(i)) continue;
            excess.at(i) += (outcome == JobOutcome::completes ? 0.0F : 1.0F) - static_cast<float>(usual);
            counts.at(i) += 1;
        }
    }
    for (size_t i = 0; i < excess.size(); ++i) excess.at(i) /= counts.at(i) + 2;
    return excess;
}

} // namespace sfit
