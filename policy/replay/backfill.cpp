#include "policy/replay/backfill.hpp"

#include <algorithm>

namespace sfit {

void Backfiller::enqueue(const Entry& entry) {
    if (!first_) {
        first_ = entry;
        return;
    }
    const Turn turn{!entry.urgent, arrivals_++};
    const auto kind = kinds_.try_emplace({entry.cpus, entry.limit}).first;
    kind->second[turn] = entry.job;
    turns_[turn] = kind;
}

Backfiller::Entry Backfiller::take(Kinds::iterator kind) {
    const auto job = kind->second.extract(kind->second.begin());
    const Entry entry{job.mapped(), kind->first.first, kind->first.second};
    turns_.erase(job.key());
    if (kind->second.empty()) kinds_.erase(kind);
    return entry;
}

void Backfiller::release(size_t job) {
    const auto running = places_.extract(job).mapped();
    free_ += running->second;
    running_.erase(running);
}

void Backfiller::start(const Entry& entry, Instant now, std::vector<size_t>& started) {
    free_ -= entry.cpus;
    places_[entry.job] = running_.emplace(now + entry.limit, entry.cpus);
    started.push_back(entry.job);
}

std::vector<size_t> Backfiller::schedule(Instant now) {
    std::vector<size_t> started;
    while (first_ && first_->cpus <= free_) {
        start(*first_, now, started);
        first_ = turns_.empty() ? std::nullopt : std::optional(take(turns_.begin()->second));
    }
    if (!first_ || kinds_.empty() || kinds_.begin()->first.first > free_) return started;

    Instant reservation = now;
    std::int64_t spare = free_ - first_->cpus;
    for (auto running = running_.begin(); running != running_.end() && (spare < 0 || running->first == reservation);
         ++running) {
        reservation = running->first;
        spare += running->second;
    }
    const auto ends_in_time = [&](Seconds limit) { return now + limit <= reservation; };
    const auto may_pass = [&](const auto& kind) {
        return kind.first <= free_ && (ends_in_time(kind.second) || kind.first <= spare);
    };
    std::map<Turn, Kinds::iterator> candidates;
    for (auto kind = kinds_.begin(); kind != kinds_.end() && kind->first.first <= free_;) {
        if (may_pass(kind->first)) candidates[kind->second.begin()->first] = kind;
        // If this one cannot pass, no longer one of as many CPUs can.
        kind = may_pass(kind->first) ? std::next(kind) : kinds_.upper_bound({kind->first.first, Seconds::max()});
    }
    while (!candidates.empty() && free_ > 0) {
        const auto kind = candidates.extract(candidates.begin()).mapped();
        if (!may_pass(kind->first)) continue;
        if (kind->second.size() > 1) candidates[std::next(kind->second.begin())->first] = kind;
        const Entry entry = take(kind);
        if (!ends_in_time(entry.limit)) spare -= entry.cpus;
        start(entry, now, started);
    }
    return started;
}

} // namespace sfit
