#include "agent/targets/aws/profile.hpp"

#include "common/os/files.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

using ProfileValues = std::map<std::string, std::string>;

ProfileValues read_sections(const char* path_variable, const std::string& file, const Words& section_names) {
    const std::string path = variable(path_variable).value_or(variable_or_empty("HOME") + "/.aws/" + file);
    const std::string text = is_regular_file(path) ? read_file(path, 1 << 20).value_or("") : "";
    std::string_view rest = text;
    take_prefix(rest, byte_order_mark);
    ProfileValues values;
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
    return values;
}

} // namespace

AwsProfile::AwsProfile(std::string name)
    : name_(std::move(name)), values_(read_sections("AWS_SHARED_CREDENTIALS_FILE", "credentials", {name_})),
      has_keys_in_credentials_file_(values_.contains("aws_access_key_id")) {
    values_.merge(
        read_sections("AWS_CONFIG_FILE", "config", {"profile " + name_, name_ == "default" ? "default" : "profile"}));
}

std::string AwsProfile::get(const std::string& key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? "" : found->second;
}

} // namespace sfit
