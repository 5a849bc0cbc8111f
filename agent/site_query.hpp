#pragma once

#include "policy/site.hpp"

namespace sfit {

/// What Slurm's commands print about a site.
struct SiteText {
    std::string config;
    std::string partitions;
    std::string nodes;
    std::string qos;
    std::string associations;
    std::string default_account;
};

SiteText query_site();
Site parse_site(const SiteText& text);

/// The value of a line `Key = value` of `scontrol show config`.
std::string config_value(std::string_view config, std::string_view key);

} // namespace sfit
