#include "common/state/snapshot.hpp"

#include "common/os/files.hpp"
#include "common/state/fields.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>

namespace sfit {

// clang-format off
void fields(Evidence& x, auto&& f) {
    f("lower", x.lower); f("upper", x.upper); f("killed", x.killed); f("measured", x.measured);
}
void fields(ObservedNeed& x, auto&& f) {
    f("need", x.need); f("granted", x.granted); f("sufficed", x.sufficed); f("retrying", x.retrying); f("projected", x.projected);
    f("tasks", x.tasks);
}
void fields(PastJob& x, auto&& f) {
    f("id", x.id); f("job", x.job); f("observed", x.observed); f("ended", x.ended); f("ending", x.ending);
    f("killed_by_cut", x.killed_by_cut); f("busy_cores", x.busy_cores); f("partition", x.partition);
    f("sampled", x.sampled); f("idle", x.idle);
}
void fields(Snapshot& x, auto&& f) { f("model", x.model); f("history", x.history); f("site", x.site); }
void fields(Run& x, auto&& f) {
    f("id", x.id); f("job", x.job); f("granted", x.granted); f("elapsed", x.elapsed); f("total", x.peak.total);
    f("least", x.peak.least); f("partial", x.peak.partial); f("cpu_time", x.cpu_time); f("started", x.started);
    f("ended", x.ended); f("ending", x.ending); f("attempt", x.attempt); f("nodes", x.nodes); f("tasks", x.tasks);
    f("sampled", x.peak.sampled); f("projected", x.projected);
}
void fields(LastLook& x, auto&& f) { f("taken", x.taken); f("rest", x.rest); f("over", x.over); f("runs", x.runs); }
// clang-format on

namespace {

// Raise the number whenever the layout of anything in a Snapshot or a LastLook changes.
constexpr std::string_view format_mark = "sfit snapshot 11\n";
constexpr size_t largest_snapshot = 16 << 20;

std::string checksum(std::string_view bytes) {
    return fmt::format("{:08x}", crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

/// The wrapper decodes a snapshot on every submission, so the encoding is the members' own bytes.
/// One description of the layout serves both directions.
template <bool Reading> class Codec {
public:
    std::string_view input; ///< what is left of it
    std::string output;

    template <typename T> void operator()(const char* /*name*/, T& value) { code(value); }

    template <typename T> void code(T& value) {
        if constexpr (std::is_same_v<T, bool>) {
            char byte = value ? 1 : 0;
            copy(&byte, 1);
            value = byte != 0;
        } else if constexpr (HasFields<T>) {
            fields(value, *this);
        } else {
            static_assert(std::is_trivially_copyable_v<T>);
            copy(&value, sizeof value);
        }
    }

    template <typename T> void code(std::optional<T>& value) {
        bool present = value.has_value();
        code(present);
        if (present) code(value ? *value : value.emplace());
    }

    void code(std::string& text) {
        text.resize(count(text.size()));
        copy(text.data(), text.size());
    }

    template <typename T> void code(std::vector<T>& items) {
        items.resize(count(items.size()));
        if constexpr (std::is_trivially_copyable_v<T> && !HasFields<T>)
            copy(items.data(), items.size() * sizeof(T));
        else
            for (T& item : items) code(item);
    }

private:
    size_t count(size_t present) {
        auto number = static_cast<std::uint32_t>(present);
        copy(&number, sizeof number);
        if (Reading && number > input.size()) throw Error("it is cut short");
        return number;
    }

    /// Inlined, the copy of a number needs no call.
    [[gnu::always_inline]] void copy(void* value, size_t size) {
        if (size == 0) return;
        if constexpr (Reading) {
            if (size > input.size()) throw Error("it is cut short");
            std::memcpy(value, input.data(), size);
            input.remove_prefix(size);
        } else {
            output.append(static_cast<const char*>(value), size);
        }
    }
};

template <typename T> std::string sealed(const T& value) {
    Codec<false> codec;
    codec.code(const_cast<T&>(value));
    return fmt::format("{}{}{}", format_mark, checksum(codec.output), codec.output);
}

template <typename T> T unsealed(std::string_view bytes) {
    if (!take_prefix(bytes, format_mark) || bytes.size() < 8) throw Error("it is not in this release's format");
    if (!bytes.starts_with(checksum(bytes.substr(8)))) throw Error("it is damaged");
    Codec<true> codec{bytes.substr(8)};
    T value;
    codec.code(value);
    return value;
}

// Each comparison is false for a NaN.
bool is_amount(double value) { return value >= 0 && value < 1e60; }
bool is_share(double value) { return value >= 0 && value <= 1; }
bool is_span(Seconds span) { return span >= Seconds(0) && span < Seconds(std::int64_t{1} << 52); }
bool is_date(Instant instant) {
    return instant > Instant(std::chrono::days(-2)) && instant < Instant(Seconds(std::int64_t{1} << 53));
}
bool is_ending(Ending ending) { return ending >= Ending::completed && ending <= Ending::segment; }

bool all(const auto& items, const auto& test) { return std::ranges::all_of(items, test); }

bool sound_mean(const FadingMean& mean) { return is_amount(std::abs(mean.value)) && is_amount(mean.count); }
bool sound_rate(const FadingMean& mean) { return is_share(mean.value) && is_amount(mean.count); }

bool sound_job(const PastJob& past) {
    const auto sound_need = [](const ObservedNeed& observed) {
        const Evidence& need = observed.need;
        return (observed.tasks.empty() || observed.tasks.size() == task_bands) && need.lower <= need.upper &&
               (!need.measured || need.upper > 0) && (!need.killed || need.lower > 0) &&
               (!need.is_bounded() || is_amount(need.upper)) &&
               all(std::array{need.lower, need.amount(), observed.granted, observed.sufficed, observed.retrying},
                   is_amount);
    };
    const Job& job = past.job;
    return job.cpus > 0 && is_span(job.request.time) && is_date(job.submitted) && is_date(past.ended) &&
           is_ending(past.ending) && past.idle <= Idle::surely &&
           all(std::array{job.request.memory.count, job.identity.input_bytes, past.busy_cores}, is_amount) &&
           sound_need(past.observed.time) && sound_need(past.observed.memory);
}

bool sound_job_key(const JobKey& key) {
    return is_date(key.submitted) && is_date(key.ended) && is_ending(key.ending) && is_amount(key.time_share) &&
           key.completed_runs >= 0 && key.completed_beyond >= 0 && key.lost_beyond >= 0;
}

bool sound_user_stats(const UserStats& user_stats) {
    const auto sound_resource_stats = [](const ResourceStats& h) {
        return sound_mean(h.log_share) && sound_mean(h.reservation) && h.reservation.value >= 0 &&
               sound_mean(h.drift) && h.drift.value >= 0 &&
               all(std::array{h.near_limit, h.overran, h.ran_out, h.raise_failed, h.doubled, h.large_first_run},
                   sound_rate);
    };
    return sound_resource_stats(user_stats.resource_stats.time) &&
           sound_resource_stats(user_stats.resource_stats.memory) && all(user_stats.failure_rates, sound_rate) &&
           all(std::array{user_stats.jobs, user_stats.kills, user_stats.work, user_stats.lost_work, user_stats.all_work,
                          user_stats.raises_spent, user_stats.raises_saved},
               is_amount);
}

bool sound_record(const ModelScores& record) {
    const auto sound_counts = [](const Chances& counts) { return all(counts, is_amount); };
    return all(record.regression,
               [](const auto& row) { return all(row, [](float w) { return is_amount(std::abs(w)); }); }) &&
           all(record.category_counts, [&](const auto& feature) { return all(feature, sound_counts); }) &&
           sound_counts(record.outcome_counts) && all(record.log_loss, sound_mean);
}

} // namespace

LastLook read_last_look(const std::string& path) {
    try {
        const auto bytes = read_private_file(path, largest_snapshot);
        return bytes ? unsealed<LastLook>(*bytes) : LastLook{};
    } catch (const Error&) {
        return {};
    }
}

void write_last_look(const std::string& path, const LastLook& look) { replace_file(path, sealed(look)); }

std::string encode_snapshot(const Snapshot& snapshot) { return sealed(snapshot); }

Snapshot decode_snapshot(std::string_view bytes) {
    auto snapshot = unsealed<Snapshot>(bytes);
    if (!makes_sense(snapshot)) throw Error("its parts do not fit");
    return snapshot;
}

std::optional<Snapshot> read_snapshot(const std::string& path) {
    const auto bytes = read_private_file(path, largest_snapshot);
    try {
        return bytes ? std::optional(decode_snapshot(*bytes)) : std::nullopt;
    } catch (const Error& error) {
        const std::string text = fmt::format("cannot use {}: {}; `sfit sync` rebuilds it", path, error.what());
        if (!bytes->starts_with(format_mark) && bytes->starts_with("sfit snapshot ")) throw OtherRelease("{}", text);
        throw Error("{}", text);
    }
}

bool makes_sense(const Snapshot& snapshot) {
    const History& history = snapshot.history;
    return snapshot.model.is_valid() && history.jobs().size() == history.job_keys().size() &&
           all(history.jobs(), sound_job) && all(history.job_keys(), sound_job_key) &&
           sound_user_stats(history.user_stats()) && sound_record(history.model_scores());
}

} // namespace sfit
