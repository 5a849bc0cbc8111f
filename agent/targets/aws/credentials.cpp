#include "agent/targets/aws/credentials.hpp"

#include "agent/targets/http/client.hpp"
#include "agent/targets/http/loose_json.hpp"
#include "agent/targets/target.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

void read_profile(std::map<std::string, std::string>& values, const char* path_variable, const std::string& file,
                  const Words& section_names) {
    const std::string path = variable(path_variable).value_or(variable_or_empty("HOME") + "/.aws/" + file);
    const std::string text = is_regular_file(path) ? read_file(path, 1 << 20).value_or("") : "";
    std::string_view rest = text;
    take_prefix(rest, byte_order_mark);
    bool inside = false;
    bool nested = false; // under a line such as "s3 ="
    for (const std::string_view raw : split(rest, '\n')) {
        std::string_view line = trim(raw);
        if (line.empty() || line[0] == '#' || line[0] == ';' || (nested && is_space(raw[0]))) continue;
        if (take_prefix(line, "[")) {
            const auto words = split_words(take_until(line, ']'));
            const std::string name = join({words.begin(), words.end()}, " ");
            inside = holds(section_names, name);
            nested = false;
            continue;
        }
        const std::string key = lower_case(trim(take_until(line, '=')));
        nested = trim(line).empty();
        if (inside) values[key] = trim(line);
    }
}

AwsCredentials credentials_from_process(const std::string& command) {
    const Json json = parse_loosely(secret_from_command({"sh", "-c", command}));
    return {text_at(json, "AccessKeyId"), text_at(json, "SecretAccessKey"), text_at(json, "SessionToken")};
}

} // namespace

AwsSettings::AwsSettings(const TargetConfig& config) : config_(config) {
    profile_name_ = setting(config.profile, {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "");
    if (profile_name_.empty()) profile_name_ = "default";
    read_profile(profile_, "AWS_CONFIG_FILE", "config",
                 {"profile " + profile_name_, profile_name_ == "default" ? "default" : "profile"});
    read_profile(profile_, "AWS_SHARED_CREDENTIALS_FILE", "credentials", {profile_name_});
}

std::string AwsSettings::setting(const std::string& own, const Words& variables, const std::string& key) const {
    if (!own.empty()) return own;
    for (const std::string& name : variables)
        if (std::string value = variable_or_empty(name.c_str()); !value.empty()) return value;
    return profile_.contains(key) ? profile_.at(key) : "";
}

std::string AwsSettings::region() const {
    std::string region = setting(config_.region, {"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
    if (region.empty()) throw Rejected("it has no region; set one for the target, or in AWS_REGION or the profile");
    return region;
}

std::string AwsSettings::ca_file() const { return setting(config_.ca_file, {"AWS_CA_BUNDLE"}, "ca_bundle"); }

std::string AwsSettings::custom_endpoint(const std::string& service) const {
    const bool s3 = service == "s3";
    return setting(s3 ? config_.s3_url : config_.url,
                   {s3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_BATCH", "AWS_ENDPOINT_URL"}, "endpoint_url");
}

AwsCredentials AwsSettings::credentials() const {
    const auto stated = [&](const std::string& key) { return setting("", {}, key); };
    AwsCredentials found{variable_or_empty("AWS_ACCESS_KEY_ID"), variable_or_empty("AWS_SECRET_ACCESS_KEY"),
                         variable_or_empty("AWS_SESSION_TOKEN")};
    if (found.key_id.empty() || !config_.profile.empty()) {
        // Its static keys, if it has any, belong to another identity than the one that it means.
        if (!stated("role_arn").empty() || !stated("sso_account_id").empty())
            throw NotSent("sfit cannot assume the role of profile {0}; use a profile with `credential_process = aws "
                          "configure export-credentials --profile {0} --format process`",
                          profile_name_);
        found = {stated("aws_access_key_id"), stated("aws_secret_access_key"), stated("aws_session_token")};
    }
    if (found.key_id.empty() && !stated("credential_process").empty())
        found = credentials_from_process(stated("credential_process"));
    if (found.key_id.empty() || found.secret.empty())
        throw NotSent("there are no AWS credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, nor in profile {}",
                      profile_name_);
    return found;
}

} // namespace sfit
