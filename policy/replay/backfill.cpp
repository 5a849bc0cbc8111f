#include "policy/replay/backfill.hpp"

#include <algorithm>

namespace sfit {

void Backfiller::enqueue(const Entry& entry) {
    const auto place = entry.urgent && !waiting_.empty() ? std::find_if(waiting_.begin() + 1, waiting_.end(),
                                                                        [](const Entry& e) { return !e.urgent; })
                                                         : waiting_.end();
    waiting_.insert(place, entry);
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
    auto first = waiting_.begin();
    for (; first != waiting_.end() && first->cpus <= free_; ++first) start(*first, now, started);
    waiting_.erase(waiting_.begin(), first);
    if (waiting_.size() < 2 || free_ == 0) return started;

    Instant reservation = now;
    std::int64_t spare = free_ - waiting_[0].cpus;
    for (auto running = running_.begin(); running != running_.end() && (spare < 0 || running->first == reservation);
         ++running) {
        reservation = running->first;
        spare += running->second;
    }
    auto kept = waiting_.begin() + 1;
    for (auto entry = kept; entry != waiting_.end(); ++entry) {
        const bool ends_in_time = now + entry->limit <= reservation;
        if (entry->cpus > free_ || (!ends_in_time && entry->cpus > spare)) {
            *kept++ = *entry;
            continue;
        }
        if (!ends_in_time) spare -= entry->cpus;
        start(*entry, now, started);
    }
    waiting_.erase(kept, waiting_.end());
    return started;
}

} // namespace sfit
