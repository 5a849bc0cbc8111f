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

    void start(const Entry& entry, Instant now, std::vector<size_t>& started);

    std::int64_t free_;
    std::vector<Entry> waiting_;
    Running running_;
    std::map<size_t, Running::iterator> places_;
};

} // namespace sfit
