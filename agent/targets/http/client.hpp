#pragma once

#include "agent/targets/http/url.hpp"

#include <map>
#include <memory>

namespace sfit {

struct HttpRequest {
    std::string method = "GET";
    std::string path; ///< escaped
    std::map<std::string, std::string> query;
    std::map<std::string, std::string> headers; ///< by lower-case name
    std::string body;

    /// Escaped, and in order.
    std::string query_text() const;
};

struct HttpResponse {
    int status = 0;
    std::string body;
    std::string etag;
};

/// Verifies certificates, follows no redirect, and sends no request twice.
class HttpClient {
public:
    /// Without a `ca_file`, the system's authorities are trusted.
    HttpClient(Url url, const std::string& ca_file);
    ~HttpClient();

    /// Throws Rebuffed if nothing was sent or the answer is 429, and NoAnswer if no whole answer came.
    HttpResponse send(const HttpRequest& request);

    const Url& url() const { return url_; }

private:
    struct Connection;
    Url url_;
    std::unique_ptr<Connection> connection_;
};

} // namespace sfit
