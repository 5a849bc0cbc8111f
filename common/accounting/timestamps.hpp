#pragma once

#include "policy/base/units.hpp"

#include <map>

namespace sfit {

/// Reads 2026-01-31T14:05:09 (or with a space, or without seconds) in the local time zone unless
/// it ends in Z or an offset, and epoch seconds.
class TimestampReader {
public:
    /// The epoch itself for Slurm's words for no time, such as Unknown; nothing if it is malformed.
    std::optional<Instant> read(std::string_view text);

private:
    Seconds local_offset(Instant as_if_utc);

    std::map<Instant, Seconds> offsets_; ///< by hour, since mktime() is slow
};

} // namespace sfit
