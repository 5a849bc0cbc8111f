#pragma once

#include <map>
#include <string>

namespace sfit {

/// One profile of the aws client's two files. What the credentials file says goes before what the config file says.
class AwsProfile {
public:
    explicit AwsProfile(std::string name);

    const std::string& name() const { return name_; }
    /// Empty if it is not set.
    std::string get(const std::string& key) const;
    bool has(const std::string& key) const { return !get(key).empty(); }
    /// Keys there outrank a credential_process, which outranks keys in the config file.
    bool has_keys_in_credentials_file() const { return has_keys_in_credentials_file_; }

private:
    std::string name_;
    std::map<std::string, std::string> values_;
    bool has_keys_in_credentials_file_;
};

} // namespace sfit
