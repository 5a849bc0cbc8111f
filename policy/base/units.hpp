#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace sfit {

using Seconds = std::chrono::seconds;
using Minutes = std::chrono::minutes;
using Instant = std::chrono::sys_seconds;

struct Mebibytes {
    double count = 0;

    auto operator<=>(const Mebibytes&) const = default;
    explicit operator bool() const { return count > 0; }
    Mebibytes operator+(Mebibytes other) const { return {count + other.count}; }
    Mebibytes operator*(double factor) const { return {count * factor}; }
    Mebibytes operator/(double divisor) const { return {count / divisor}; }
    double operator/(Mebibytes other) const { return count / other.count; }
};

enum class Resource { time, memory };
inline constexpr std::array all_resources{Resource::time, Resource::memory};
std::string_view name_of(Resource resource);

template <typename T> struct PerResource {
    T time{};
    T memory{};

    T& operator[](Resource resource) { return resource == Resource::time ? time : memory; }
    const T& operator[](Resource resource) const { return resource == Resource::time ? time : memory; }
};

/// Time, and memory for the whole job. Zero means not known, or no limit.
struct Resources {
    Seconds time{0};
    Mebibytes memory;

    bool operator==(const Resources&) const = default;

    /// Seconds or mebibytes, for the code that treats both resources alike.
    double operator[](Resource resource) const {
        return resource == Resource::time ? static_cast<double>(time.count()) : memory.count;
    }
    void set(Resource resource, double amount);
};

/// A size as sbatch reads it: a whole number and K, M (the default), G or T.
std::optional<Mebibytes> parse_memory_option(std::string_view text);
/// A duration as Slurm reads and prints it, such as 30, 1:30:00 or 2-12. UNLIMITED is zero.
std::optional<Seconds> parse_duration(std::string_view text);
/// A size as Slurm prints it, such as 1.50G; a bare number counts in `bare_unit`.
std::optional<Mebibytes> parse_size(std::string_view text, Mebibytes bare_unit);

/// Both are valid as sbatch option values.
std::string format_duration(Seconds duration);
std::string format_memory_option(Mebibytes size);
/// Rounded, for people.
std::string format_amount(Resource resource, double amount);

/// With two decimals, or two digits if that takes more.
std::string format_money(double amount);

} // namespace sfit
