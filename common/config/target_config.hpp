#pragma once

#include "policy/recovery/target_choice.hpp"

namespace sfit {

struct TomlEntry;

/// One [[cloud.target]]; sfit.toml(5) describes the keys. It says where secrets are, and holds none.
struct TargetConfig {
    std::string name;
    std::string kind;
    Tariff tariff;
    Resources most; ///< memory for each node
    int most_cpus = 0;
    Seconds max_wait = std::chrono::hours(24);

    std::string partition;
    std::string account;
    std::string qos;

    std::string host;
    Words ssh{"ssh"};
    std::string directory;
    std::string mount;

    std::string url;
    std::string ca_file;
    std::string user;
    std::string token_file;
    std::string token_variable;
    Words token_command;

    std::string region;
    std::string profile;
    std::string queue;
    std::string bucket;
    std::string s3_url;
    std::string image;
    std::string job_role;
    std::string job_definition;
    std::string execution_role;
    bool public_ip = false;
    std::string share;
    int scheduling_priority = 0;

    /// Whether a job sent under one of the two would be found under the other.
    bool same_place(const TargetConfig& other) const;
};

inline constexpr std::string_view target_table = "cloud.target.";

/// Reads the entries of one [[cloud.target]] table. An Error names the file, the line and the key.
TargetConfig read_target(const std::vector<TomlEntry>& entries, const std::string& file_name);

/// Without the table's name; the manual is tested against these.
Words target_keys();

/// The names of the variables in which these targets' secrets may be.
Words secret_variables(const std::vector<TargetConfig>& targets);

Words paid_partitions(const std::vector<TargetConfig>& targets);

} // namespace sfit
