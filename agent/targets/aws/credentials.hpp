#pragma once

#include "agent/targets/aws/profile.hpp"
#include "common/config/target_config.hpp"

namespace sfit {

struct AwsCredentials {
    std::string key_id;
    std::string secret;
    std::string session_token;
};

/// What the target's own keys, the standard variables and the profile files say, in that order.
/// The instance-metadata service is never asked.
class AwsSettings {
public:
    explicit AwsSettings(const TargetConfig& config);

    std::string region() const;
    std::string ca_file() const;
    /// For "batch" or "s3"; empty for AWS's own.
    std::string custom_endpoint(const std::string& service) const;
    /// From the source that the aws client would choose. If that one fails, no other is tried. Throws NotSent.
    AwsCredentials credentials() const;

private:
    std::string setting(const std::string& own, const Words& variables, const std::string& key) const;
    AwsCredentials exported(const std::string& need, const Words& options, const std::string& advice) const;

    TargetConfig config_;
    AwsProfile profile_;
};

} // namespace sfit
