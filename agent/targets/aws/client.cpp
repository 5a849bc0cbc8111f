#include "agent/targets/aws/client.hpp"

#include "agent/targets/http/loose_json.hpp"
#include "common/os/system.hpp"

#include <boost/algorithm/hex.hpp>
#include <openssl/hmac.h>
#include <openssl/sha.h>

namespace sfit {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string hex_of(const std::string& bytes) { return boost::algorithm::hex_lower(bytes); }

std::string hmac(std::string_view key, std::string_view message) {
    Digest digest{};
    HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(message), message.size(), digest.data(),
         nullptr);
    return {digest.begin(), digest.end()};
}

/// Signature Version 4. Paths are signed as they are sent, which is right for S3, and for Batch's plain ones.
void sign(HttpRequest& request, const AwsCredentials& credentials, const std::string& region,
          const std::string& service) {
    const std::string moment = format_utc(now(), "%Y%m%dT%H%M%SZ");
    const std::string payload = sha256_hex(request.body);
    request.headers["x-amz-date"] = moment;
    if (service == "s3") request.headers["x-amz-content-sha256"] = payload;
    if (!credentials.session_token.empty()) request.headers["x-amz-security-token"] = credentials.session_token;
    Words names;
    std::string lines;
    for (const auto& [name, value] : request.headers) {
        names.push_back(name);
        lines += fmt::format("{}:{}\n", name, value);
    }
    const std::string canonical =
        join({request.method, request.path, request.query_text(), lines, join(names, ";"), payload}, "\n");
    const Words scope{moment.substr(0, 8), region, service, "aws4_request"};
    std::string key = "AWS4" + credentials.secret;
    for (const std::string& part : scope) key = hmac(key, part);
    const std::string statement = join({"AWS4-HMAC-SHA256", moment, join(scope, "/"), sha256_hex(canonical)}, "\n");
    request.headers["authorization"] =
        fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", credentials.key_id,
                    join(scope, "/"), join(names, ";"), hex_of(hmac(key, statement)));
}

bool blames_credentials(const HttpResponse& response) {
    return response.status == 401 || response.status == 403 ||
           (response.status == 400 &&
            (contains(response.body, "ExpiredToken") || contains(response.body, "InvalidToken")));
}

/// Batch explains in JSON, and S3 in XML that may go on to quote the request.
std::string aws_message(const std::string& body) {
    const Json json = parse_loosely(body);
    if (json.is_object()) return text_at(json, "message") + text_at(json, "Message");
    const size_t start = body.find("<Message>");
    return start == std::string::npos ? body : body.substr(start + 9, body.find('<', start + 1) - start - 9);
}

} // namespace

std::string sha256_hex(std::string_view bytes) {
    Digest digest{};
    SHA256(bytes_of(bytes), bytes.size(), digest.data());
    return hex_of(std::string(digest.begin(), digest.end()));
}

AwsClient::AwsClient(TargetConfig config, std::string service, const std::string& bucket)
    : config_(std::move(config)), service_(std::move(service)) {
    const AwsSettings settings(config_);
    region_ = settings.region();
    const std::string custom = settings.custom_endpoint(service_);
    Url url = parse_url(!custom.empty() ? custom
                                        : fmt::format("https://{}.{}.amazonaws.com{}", service_, region_,
                                                      region_.starts_with("cn-") ? ".cn" : ""));
    // AWS's certificate does not cover a bucket with a dot in its name.
    if (!bucket.empty() && custom.empty() && !contains(bucket, "."))
        url.host = bucket + "." + url.host;
    else if (!bucket.empty())
        url.path += "/" + bucket;
    client_ = std::make_unique<HttpClient>(std::move(url), settings.ca_file());
}

HttpResponse AwsClient::send_signed(HttpRequest request) {
    if (!credentials_) credentials_ = AwsSettings(config_).credentials();
    sign(request, *credentials_, region_, service_);
    return client_->send(request);
}

HttpResponse AwsClient::send(HttpRequest request) {
    request.path = client_->url().path + request.path;
    if (request.path.empty()) request.path = "/";
    request.headers["host"] = client_->url().authority();
    HttpResponse response = send_signed(request);
    if (blames_credentials(response)) {
        credentials_.reset();
        response = send_signed(std::move(request));
    }
    if (response.status / 100 == 2) return response;
    const std::string complaint =
        fmt::format("{} answered HTTP {}: {}", service_, response.status,
                    scrubbed(aws_message(response.body),
                             {credentials_->secret, credentials_->session_token, credentials_->key_id}));
    if (response.status == 403) throw Forbidden("{}", complaint);
    if (blames_credentials(response) || contains(response.body, "Throttl") || contains(response.body, "RequestTimeout"))
        throw NotSent("{}", complaint);
    if (response.status >= 500 || response.status == 408) throw NoAnswer("{}", complaint);
    throw Rejected("{}", complaint);
}

} // namespace sfit
