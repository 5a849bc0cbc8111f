#include "policy/studies/run_log.hpp"

#include "policy/replay/replay.hpp"

#include <atomic>
#include <bit>
#include <future>
#include <numeric>
#include <stdexcept>
#include <unordered_set>
#include <utility>

namespace sfit {
namespace {

using Bytes = std::deque<unsigned char>;

/// Calls `visit` on each member of a run but its user, with the same member of the run before.
void packed_members(auto& run, const Run& last, auto&& visit) {
    // clang-format off
    visit(run.id, last.id); visit(run.job.identity.name, last.job.identity.name);
    visit(run.job.submitted, last.job.submitted); visit(run.started, last.started); visit(run.ended, last.ended);
    visit(run.elapsed, last.elapsed); visit(run.cpu_time, last.cpu_time); visit(run.place, last.place);
    visit(run.peak.total.count, last.peak.total.count); visit(run.ending, last.ending);
    visit(run.job.request.time, last.job.request.time); visit(run.granted.time, last.granted.time);
    visit(run.job.request.memory.count, last.job.request.memory.count);
    visit(run.granted.memory.count, last.granted.memory.count); visit(run.job.cpus, last.job.cpus);
    visit(run.job.partition, last.job.partition); visit(run.peak.least.count, last.peak.least.count);
    visit(run.peak.partial, last.peak.partial); visit(run.nodes, last.nodes); visit(run.tasks, last.tasks);
    visit(run.account, last.account); visit(run.gpus.count, last.gpus.count); visit(run.gpus.busy, last.gpus.busy);
    visit(run.gpus.memory.count, last.gpus.memory.count); visit(run.attempt, last.attempt);
    visit(run.job.array_size, last.job.array_size); visit(run.job.identity.application, last.job.identity.application);
    visit(run.job.identity.program, last.job.identity.program);
    visit(run.job.identity.invocation, last.job.identity.invocation);
    visit(run.job.identity.input_bytes, last.job.identity.input_bytes);
    visit(run.job.unstated.time, last.job.unstated.time); visit(run.job.unstated.memory, last.job.unstated.memory);
    visit(run.peak.sampled.count, last.peak.sampled.count); visit(run.peak.curve, last.peak.curve);
    visit(run.job.memory_per_cpu, last.job.memory_per_cpu);
    visit(run.job.identity.arguments, last.job.identity.arguments);
    visit(run.job.identity.parameters, last.job.identity.parameters);
    // clang-format on
}

/// Any number as 64 bits, of which the difference to a like number has few.
template <typename Value> std::uint64_t bits_of(const Value& value) {
    if constexpr (std::is_same_v<Value, std::optional<double>>)
        return bits_of(value.value_or(-1));
    else if constexpr (std::is_same_v<Value, double>)
        return __builtin_bswap64(std::bit_cast<std::uint64_t>(value)); // A round number ends in zeros.
    else if constexpr (std::is_same_v<Value, Instant> || std::is_same_v<Value, Seconds>)
        return std::bit_cast<std::uint64_t>(value);
    else
        return static_cast<std::uint64_t>(value);
}

template <typename Value> Value value_of(std::uint64_t bits) {
    if constexpr (std::is_same_v<Value, std::optional<double>>)
        return value_of<double>(bits) < 0 ? Value() : Value(value_of<double>(bits));
    else if constexpr (std::is_same_v<Value, double>)
        return std::bit_cast<double>(__builtin_bswap64(bits));
    else if constexpr (std::is_same_v<Value, Instant> || std::is_same_v<Value, Seconds>)
        return Value(Seconds(static_cast<std::int64_t>(bits)));
    else
        return static_cast<Value>(bits);
}

void put_number(Bytes& bytes, std::uint64_t number) {
    for (; number >= 0x80; number >>= 7U) bytes.push_back(static_cast<unsigned char>(number | 0x80U));
    bytes.push_back(static_cast<unsigned char>(number));
}

std::uint64_t take_number(Bytes::const_iterator& at) {
    std::uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        const std::uint64_t byte = *at++;
        number |= (byte & 0x7fU) << shift;
        if (byte < 0x80) return number;
    }
}

/// A bit for each member that differs, and then those. A text starts with how much of the last one it keeps.
void pack(Bytes& bytes, const Run& run, const Run& last) {
    std::uint64_t differing = 0;
    unsigned member = 0;
    packed_members(run, last,
                   [&](const auto& own, const auto& before) { differing |= std::uint64_t{own != before} << member++; });
    put_number(bytes, differing);
    packed_members(run, last, [&]<typename Value>(const Value& own, const Value& before) {
        if (own == before) return;
        if constexpr (std::is_same_v<Value, std::string>) {
            const auto rest = std::ranges::mismatch(own, before).in1;
            put_number(bytes, static_cast<std::uint64_t>(rest - own.begin()));
            put_number(bytes, static_cast<std::uint64_t>(own.end() - rest));
            bytes.insert(bytes.end(), rest, own.end());
        } else if constexpr (std::is_same_v<Value, std::vector<float>>) {
            put_number(bytes, own.size());
            for (const float point : own) put_number(bytes, std::bit_cast<std::uint32_t>(point));
        } else {
            put_number(bytes, bits_of(own) ^ bits_of(before));
        }
    });
}

/// Turns the run before into the next.
void unpack(Bytes::const_iterator& at, Run& run) {
    std::uint64_t differing = take_number(at);
    packed_members(run, run, [&]<typename Value>(Value& own, const Value& /*before*/) {
        if ((std::exchange(differing, differing >> 1U) & 1U) == 0) return;
        if constexpr (std::is_same_v<Value, std::string>) {
            own.resize(take_number(at));
            for (std::uint64_t added = take_number(at); added > 0; --added) own += static_cast<char>(*at++);
        } else if constexpr (std::is_same_v<Value, std::vector<float>>) {
            own.resize(take_number(at));
            for (float& point : own) point = std::bit_cast<float>(static_cast<std::uint32_t>(take_number(at)));
        } else {
            own = value_of<Value>(bits_of(own) ^ take_number(at));
        }
    });
}

void sort_by_submission(std::vector<Run>& runs) {
    if (!std::ranges::is_sorted(runs, {}, order_of)) std::ranges::sort(runs, {}, order_of);
}

} // namespace

void Restarts::note(const JobRecord& attempt) {
    if (may_have_restarted(attempt.state))
        earlier_[attempt.id][attempt.submitted] = {attempt.started + attempt.elapsed};
}

int Restarts::number_of(const std::string& id, Instant submitted) const {
    const auto found = earlier_.find(id);
    if (found == earlier_.end()) return 1;
    const auto& attempts = found->second;
    // A requeue sets the submit time anew. After a long gap, the id has been given to another job.
    const auto number_after = [&](auto next, Instant at) {
        if (next == attempts.begin()) return 1;
        const auto& [earlier, attempt] = *std::prev(next);
        return at > std::max(attempt.ended, earlier) + std::chrono::days(1) ? 1 : attempt.number + 1;
    };
    if (attempts.begin()->second.number == 0)
        for (auto each = attempts.begin(); each != attempts.end(); ++each)
            each->second.number = number_after(each, each->first);
    return number_after(attempts.lower_bound(submitted), submitted);
}

void RunLog::add(const Run& run) {
    const auto [number, is_new] = user_numbers_.try_emplace(run.user, users_.size());
    User& user = is_new ? users_.emplace_back(User{run.user}) : users_[number->second];
    Run placed = run;
    placed.place = size_++;
    pack(user.bytes, placed, user.last);
    user.last = std::move(placed);
    user.longest = std::max(user.longest, run.granted.time);
    ++user.count;
}

Seconds RunLog::sites_longest() const {
    constexpr std::ptrdiff_t fewest_users = 3;
    Seconds longest{0};
    for (const User& user : users_) longest = std::max(longest, user.longest);
    return std::ranges::count(users_, longest, &User::longest) >= fewest_users ? longest : Seconds(0);
}

std::vector<Run> RunLog::runs_of(size_t user) const {
    const User& own = users_[user];
    std::vector<Run> runs;
    runs.reserve(static_cast<size_t>(own.count));
    std::unordered_set<std::uint64_t> seen(runs.capacity()); // Dumps overlap.
    Run run{.user = own.name};
    for (auto at = own.bytes.begin(); at != own.bytes.end();) {
        unpack(at, run);
        if (!seen.insert(fingerprint(run.id) + 0x9e3779b97f4a7c15 * bits_of(run.job.submitted)).second) continue;
        runs.push_back(run);
        runs.back().attempt = std::max(run.attempt, restarts.number_of(run.id, run.job.submitted));
    }
    return runs;
}

std::vector<Run> RunLog::jobs_of(size_t user) const {
    std::vector<Run> runs = runs_of(user);
    if (std::ranges::any_of(runs, [](const Run& run) { return run.attempt > 1; })) {
        sort_by_submission(runs);
        runs = whole_jobs(runs);
    }
    sort_by_submission(runs);
    return runs;
}

std::vector<Run> all_jobs(const RunLog& log) {
    constexpr std::int64_t most_held = 10'000'000;
    if (log.size() > most_held) throw std::length_error("this command holds at most 10,000,000 jobs; give it a part");
    std::vector<Run> jobs;
    jobs.reserve(static_cast<size_t>(log.size()));
    for (size_t user = 0; user < log.user_count(); ++user)
        std::ranges::move(log.jobs_of(user), std::back_inserter(jobs));
    sort_by_submission(jobs);
    return jobs;
}

void for_each_user(const RunLog& log, size_t threads, const ProgressReport& progress,
                   const std::function<void(size_t, const ProgressReport&)>& work) {
    std::vector<size_t> order(log.user_count());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](size_t user) { return log.size_of(user); });
    std::atomic<size_t> next = 0;
    std::atomic<std::int64_t> done = 0;
    const auto serve = [&](bool shows) {
        for (size_t at = 0; (at = next++) < order.size();) {
            std::int64_t counted = 0;
            const auto report = [&, size = static_cast<double>(log.size_of(order[at]))](double share) {
                const auto now_done = static_cast<std::int64_t>(share * size);
                const std::int64_t total = done += now_done - std::exchange(counted, now_done);
                if (shows) progress(static_cast<double>(total) / static_cast<double>(log.size()));
            };
            work(order[at], report);
            report(1);
        }
    };
    std::vector<std::future<void>> others;
    // With no launch policy named, work that can get no thread waits for this one.
    for (size_t i = 1; i < std::min(threads, order.size()); ++i) others.push_back(std::async(serve, false));
    serve(true);
    for (auto& other : others) {
        while (other.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
            progress(static_cast<double>(done) / static_cast<double>(log.size()));
        other.get();
    }
}

} // namespace sfit
