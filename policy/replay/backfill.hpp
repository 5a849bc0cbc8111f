#pragma once

#include "policy/base/units.hpp"

#include <cstdint>
#include <map>
#include <vector>

namespace sfit {

/// EASY backfilling: jobs start in order, and a later one may pass only if that cannot delay the first.
class Backfiller {
public:
    struct Entry {
        size_t job = 0;
        std::int64_t cpus = 0;
        Seconds limit{0};
        bool urgent = false; ///< goes before the others that wait, except the first, which has its reservation
    };

    explicit Backfiller(std::int64_t cpus) : free_(cpus) {}

    /// The job must fit the machine.
    void enqueue(const Entry& entry);
    /// No later than its limit.
    void release(size_t job);
    /// The jobs that start now.
    std::vector<size_t> schedule(Instant now);

private:
    using Running = std::multimap<Instant, std::int64_t>; ///< CPUs, by when their limit comes

    /// The order in which jobs wait: the urgent ones first, and then by arrival.
    using Turn = std::pair<bool, std::uint64_t>;
    /// Jobs with the same CPUs and limit can pass or not alike, so a long queue is judged by its few kinds.
    using Kinds = std::map<std::pair<std::int64_t, Seconds>, std::map<Turn, size_t>>;

    void start(const Entry& entry, Instant now, std::vector<size_t>& started);
    /// Removes the first of a kind from those that wait.
    Entry take(Kinds::iterator kind);

    std::int64_t free_;
    std::optional<Entry> first_;
    Kinds kinds_;                           ///< of the others
    std::map<Turn, Kinds::iterator> turns_; ///< likewise
    std::uint64_t arrivals_ = 0;
    Running running_;
    std::map<size_t, Running::iterator> places_;
};

} // namespace sfit
