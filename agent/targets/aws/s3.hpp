#pragma once

#include "agent/targets/aws/client.hpp"

namespace sfit {

/// The objects under a target's bucket and prefix. Files move in parts, so memory does not grow with their size.
class S3Folder {
public:
    explicit S3Folder(const TargetConfig& config);

    /// Sizes, by what follows `prefix` in each key.
    std::map<std::string, std::int64_t> list(const std::string& prefix);
    void upload(const std::string& path, const std::string& key);
    void download(const std::string& key, std::int64_t size, const std::string& path);
    void remove(const std::string& key);
    /// Also the parts of uploads that never finished, which are billed but not listed.
    void remove_all(const std::string& prefix);

    std::string uri(const std::string& key) const;
    const std::string& region() const { return client_.region(); }

private:
    std::string path_of(const std::string& key) const;
    HttpResponse persist(const HttpRequest& request);

    std::string bucket_;
    std::string prefix_;
    AwsClient client_;
};

} // namespace sfit
