#pragma once

#include "agent/slurm/account_query.hpp"

namespace sfit {

/// What Slurm's commands print about a site. Only the config is sure to be there.
struct SiteText {
    std::string config;
    std::string partitions;
    std::string nodes;        ///< a line for each kind of node in each partition
    std::string node_details; ///< of one node of each kind
    std::optional<std::string> reservations;
    std::optional<std::string> groups; ///< the user's
    std::optional<AccountText> accounts;
};

/// NoAnswer only if the controller does not show its config.
SiteText query_site();
Site parse_site(const SiteText& text);

/// The value of a line `Key = value` of `scontrol show config`.
std::string config_value(std::string_view config, std::string_view key);

} // namespace sfit
