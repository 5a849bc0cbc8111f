#pragma once

#include "policy/forecast/need.hpp"
#include "policy/slurm/site.hpp"

namespace sfit {

/// All that the wrapper knows. It is derived from the history, and rebuilt if its format changes.
struct Snapshot {
    Model model;
    History history;
    Site site;
};

std::string encode_snapshot(const Snapshot& snapshot);
/// An Error if the bytes are damaged or of another format.
Snapshot decode_snapshot(std::string_view bytes);

/// Nothing if none has been published yet.
std::optional<Snapshot> read_snapshot(const std::string& path);

/// Whether every number is one that a history could hold. A checksum proves only that the bytes are the writer's.
bool makes_sense(const Snapshot& snapshot);

} // namespace sfit
