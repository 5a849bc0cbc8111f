// The only file that includes cpp-httplib.
#include "agent/targets/http/client.hpp"

#include "agent/targets/target.hpp"
#include "common/os/files.hpp"
#include "common/os/process.hpp"
#include "common/os/system.hpp"

#include <httplib.h>
#include <nss.h>

#include <algorithm>
#include <csignal>

namespace sfit {
namespace {

/// OpenSSL's own default is that of the system which built it.
std::string system_authorities() {
    for (const std::string& path : Words{variable_or_empty("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt",
                                         "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"})
        if (is_regular_file(path)) return path;
    return {};
}

std::string proxy_variable(const char* lower, const char* upper) {
    return variable(lower).value_or(variable_or_empty(upper));
}

/// Returns whether there is one to use.
bool use_proxy(httplib::Client& client, const Url& url) {
    const std::string proxy = proxy_variable("https_proxy", "HTTPS_PROXY");
    const std::string exempt = lower_case(proxy_variable("no_proxy", "NO_PROXY"));
    if (proxy.empty() || url.is_loopback()) return false;
    for (std::string_view domain : split(exempt, ',')) {
        take_prefix(domain = trim(domain), ".");
        if (domain == "*" || url.host == domain || url.host.ends_with(fmt::format(".{}", domain))) return false;
    }
    std::string_view rest = proxy;
    take_prefix(rest, "http://");
    if (contains(rest, "@")) {
        std::string_view login = take_until(rest, '@');
        const std::string user = percent_decode(take_until(login, ':'));
        client.set_proxy_basic_auth(user, percent_decode(login));
    }
    const std::string host(take_until(rest, ':'));
    client.set_proxy(host, static_cast<int>(parse_integer(take_until(rest, '/')).value_or(80)));
    return true;
}

/// A name can hide a metadata address.
void require_no_metadata(const std::string& host) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int failure = getaddrinfo(host.c_str(), nullptr, &hints, &found); failure != 0)
        throw NotSent("cannot find {}: {}", host, gai_strerror(failure));
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
        std::array<char, NI_MAXHOST> address{};
        getnameinfo(entry->ai_addr, entry->ai_addrlen, address.data(), address.size(), nullptr, 0, NI_NUMERICHOST);
        if (is_metadata_host(address.data()))
            throw Rejected("{} is an instance-metadata address, which sfit never contacts", host);
    }
}

} // namespace

struct HttpClient::Connection {
    httplib::Client client;
    bool proxied = false;

    explicit Connection(const Url& url) : client((url.secure ? "https://" : "http://") + url.authority()) {}
};

std::string HttpRequest::query_text() const {
    Words pairs;
    for (const auto& [name, value] : query) pairs.push_back(percent_encode(name) + "=" + percent_encode(value));
    return join(pairs, "&");
}

HttpClient::HttpClient(Url url, const std::string& ca_file)
    : url_(std::move(url)), connection_(std::make_unique<Connection>(url_)) {
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
#ifdef SFIT_STATIC
    // Any other name service is a shared library, of a C library that need not be ours.
    [[maybe_unused]] static const int built_in_only = __nss_configure_lookup("hosts", "files dns");
#endif
    if (!ca_file.empty() && !is_regular_file(ca_file)) throw Error("there is no certificate file {}", ca_file);
    httplib::Client& client = connection_->client;
    client.enable_server_certificate_verification(true);
    if (const std::string file = ca_file.empty() ? system_authorities() : ca_file; !file.empty())
        client.set_ca_cert_path(file);
    client.set_url_encode(false);
    client.set_decompress(false);
    client.set_connection_timeout(Seconds(15));
    client.set_read_timeout(Seconds(60));
    client.set_write_timeout(Seconds(60));
    connection_->proxied = use_proxy(client, url_);
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(const HttpRequest& request) {
    if (!connection_->proxied) require_no_metadata(url_.host);
    httplib::Request raw;
    raw.method = request.method;
    raw.path = request.path + (request.query.empty() ? "" : "?" + request.query_text());
    raw.headers = {request.headers.begin(), request.headers.end()};
    raw.body = request.body;
    keep_leases_alive();
    httplib::Result result = connection_->client.send(raw);
    keep_leases_alive();
    const std::string place = url_.authority();
    switch (result.error()) {
    case httplib::Error::Success: break;
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout: throw NotSent("cannot connect to {}", place);
    case httplib::Error::SSLConnection: throw NotSent("the TLS handshake with {} failed", place);
    case httplib::Error::SSLLoadingCerts: throw NotSent("cannot read the certificates to trust for {}", place);
    case httplib::Error::SSLServerVerification:
        throw NotSent("the certificate of {} is not trusted, or is for another name; see ca_file", place);
    default: throw NoAnswer("the connection to {} was lost", place);
    }
    if (result->status == 429) throw NotSent("{} is busy (HTTP 429)", place);
    return {result->status, std::move(result->body), result->get_header_value("ETag")};
}

} // namespace sfit
