#include "policy/history.hpp"

#include "policy/kinship.hpp"
#include "policy/text.hpp"

#include <algorithm>
#include <unordered_map>

namespace sfit {
namespace {

constexpr size_t compacted_size = 1500;
constexpr size_t always_kept = 300;
constexpr int kept_per_family = 24;

constexpr int latest_wanted = 10;
constexpr int family_wanted = 14;
constexpr int twins_wanted = 16;

void merge(Proof& proof, const Run& run, Resource resource) {
    using Kind = Evidence::Kind;
    const double granted = run.granted[resource];
    const Evidence evidence = evidence_of(run, resource);
    const Kind before = proof.need.kind;
    if (evidence.kind == Kind::measured) {
        // Completing under a larger limit answers a kill; completing under the same one does not.
        if (before != Kind::killed || granted > proof.granted || evidence.amount > proof.need.amount)
            proof.need.kind = Kind::measured;
    } else if (evidence.kind == Kind::killed) {
        if (before != Kind::measured || evidence.amount > proof.need.amount) proof.need.kind = Kind::killed;
    } else if (before == Kind::none) {
        proof.need.kind = evidence.kind;
    }
    proof.need.amount = std::max(proof.need.amount, evidence.amount);
    proof.granted = std::max(proof.granted, granted);
    if (run.ending == Ending::completed) proof.sufficed = std::max(proof.sufficed, granted);
}

/// Cheap, so that kinship() runs on few jobs.
bool may_be_family(const PastJob& past, const Identity& identity, std::uint64_t family) {
    const Identity& other = past.job.identity;
    return past.family == family || (identity.invocation != 0 && other.invocation == identity.invocation);
}

} // namespace

void History::add(const Run& run) {
    ledger_.add(run);
    const std::string_view id = array_id(run.id);
    PastJob past{.id = std::string(id),
                 .job = run.job,
                 .runs = 0,
                 .id_key = fingerprint(id),
                 .family = family_key(run.job.identity)};
    if (run.attempt > 1 || id != run.id) {
        const auto earlier = std::find_if(jobs_.rbegin(), jobs_.rend(), [&](const PastJob& other) {
            return other.id_key == past.id_key && other.family == past.family;
        });
        if (earlier != jobs_.rend()) {
            past = std::move(*earlier);
            jobs_.erase(std::next(earlier).base());
        }
    }
    for (const Resource resource : all_resources) merge(past.proof[resource], run, resource);
    if (past.runs == 0 || run.attempt > 1 || run.ending != Ending::completed) past.ending = run.ending;
    past.ended = run.ended;
    past.killed_by_cut = past.killed_by_cut || killed_by_cut(run);
    ++past.runs;
    jobs_.push_back(std::move(past));
    if (jobs_.size() >= compacted_size + always_kept) compact();
}

void History::note_retry(std::string_view id, const Resources& limits) {
    const auto past =
        std::find_if(jobs_.rbegin(), jobs_.rend(), [&](const PastJob& job) { return job.id == array_id(id); });
    if (past == jobs_.rend()) return;
    for (const Resource resource : all_resources)
        past->proof[resource].retrying = std::max(past->proof[resource].retrying, limits[resource]);
}

void History::compact() {
    std::unordered_map<std::uint64_t, int> seen;
    std::vector<PastJob> kept;
    for (auto past = jobs_.rbegin(); past != jobs_.rend() && kept.size() < compacted_size; ++past) {
        const auto shape = static_cast<std::uint64_t>(past->job.request.time.count()) * 1'000'003 +
                           static_cast<std::uint64_t>(past->job.cpus);
        if (++seen[past->family ^ shape] <= kept_per_family || kept.size() < always_kept)
            kept.push_back(std::move(*past));
    }
    std::reverse(kept.begin(), kept.end());
    jobs_ = std::move(kept);
}

std::vector<Relative> History::relatives(const Job& job) const {
    const std::uint64_t family = family_key(job.identity);
    std::vector<Relative> chosen;
    chosen.reserve(latest_wanted + family_wanted + twins_wanted);
    int latest = latest_wanted;
    int kin = family_wanted;
    int twins = twins_wanted;
    for (auto past = jobs_.rbegin(); past != jobs_.rend() && latest + kin + twins > 0; ++past) {
        const bool same_shape = past->job.request == job.request && past->job.cpus == job.cpus;
        if (latest == 0 && !((kin > 0 || same_shape) && may_be_family(*past, job.identity, family))) continue;
        const float closeness = kinship(job.identity, past->job.identity);
        const bool of_family = closeness >= family_kinship;
        const bool twin = of_family && same_shape;
        int& places = latest > 0 ? latest : twin && twins > 0 ? twins : kin;
        if (places == 0 || (latest == 0 && closeness < 0.5F)) continue;
        --places;
        chosen.push_back({&*past, closeness, twin});
    }
    return chosen;
}

} // namespace sfit
