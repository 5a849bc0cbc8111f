#include "agent/targets/http/proxy.hpp"

#include "common/os/error.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

std::string proxy_variable(const char* lower, const char* upper) {
    return variable(lower).value_or(variable_or_empty(upper));
}

/// Here, unlike in a query, a plus stands for itself.
std::string decoded_login(std::string_view text) {
    std::string escaped;
    for (const char c : text) escaped += c == '+' ? std::string("%2B") : std::string(1, c);
    return percent_decode(escaped);
}

} // namespace

Proxy parse_proxy(std::string_view text) {
    const bool other_scheme = !take_prefix(text = trim(text), "http://") && contains(text, "://");
    Proxy proxy;
    // At the last one, or the end of a password would be looked up as a host.
    if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
        std::string_view login = text.substr(0, at);
        proxy.user = decoded_login(take_until(login, ':'));
        proxy.password = decoded_login(login);
        text.remove_prefix(at + 1);
    }
    std::string_view place = take_until(text, '/');
    proxy.host = take_prefix(place, "[") ? take_until(place, ']') : take_until(place, ':');
    take_prefix(place, ":");
    const std::int64_t port = place.empty() ? proxy.port : parse_integer(place).value_or(0);
    if (other_scheme || proxy.host.empty() || port < 1 || port > 65535)
        throw Error("https_proxy must be a plain HTTP proxy, such as http://user:password@host:3128");
    proxy.port = static_cast<int>(port);
    return proxy;
}

std::optional<Proxy> proxy_for(const Url& url) {
    const std::string proxy = proxy_variable("https_proxy", "HTTPS_PROXY");
    const std::string exempt = lower_case(proxy_variable("no_proxy", "NO_PROXY"));
    if (proxy.empty() || url.is_loopback()) return std::nullopt;
    for (std::string_view domain : split(exempt, ',')) {
        take_prefix(domain = trim(domain), ".");
        if (domain == "*" || url.host == domain || url.host.ends_with(fmt::format(".{}", domain))) return std::nullopt;
    }
    return parse_proxy(proxy);
}

} // namespace sfit
