#include "agent/targets/http/client.hpp"

#include "common/os/error.hpp"
#include "policy/base/text.hpp"

#include <charconv>

namespace sfit {

std::string Url::authority() const {
    const std::string name = contains(host, ":") ? "[" + host + "]" : host;
    return port == (secure ? 443 : 80) ? name : fmt::format("{}:{}", name, port);
}

bool Url::is_loopback() const {
    return host == "localhost" || host == "::1" ||
           (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

bool is_metadata_host(std::string_view host) {
    take_prefix(host, "::ffff:");
    return host.starts_with("169.254.") || host.starts_with("fe80:") || host.starts_with("fd00:ec2:") ||
           host == "100.100.100.200" || host == "metadata.google.internal" || host == "instance-data";
}

Url parse_url(std::string_view text) {
    std::string_view rest = text;
    Url url{.secure = take_prefix(rest, "https://")};
    const bool has_scheme = url.secure || take_prefix(rest, "http://");
    std::string_view authority = take_until(rest, '/');
    url.host = lower_case(take_prefix(authority, "[") ? take_until(authority, ']') : take_until(authority, ':'));
    take_prefix(authority, ":");
    const auto port = authority.empty() ? (url.secure ? 443 : 80) : parse_integer(authority).value_or(0);
    // The text is not shown, since what is wrong with it may be a password.
    if (!has_scheme || url.host.empty() || contains(url.host, "@") || port < 1 || port > 65535)
        throw Error("expected a URL such as https://host:6820");
    url.port = static_cast<int>(port);
    while (rest.ends_with('/')) rest.remove_suffix(1);
    if (!rest.empty()) url.path = "/" + std::string(rest);
    if (is_metadata_host(url.host))
        throw Error("{} is an instance-metadata address, which sfit never contacts", url.host);
    if (!url.secure && !url.is_loopback())
        throw Error("http://{} would send secrets in the clear; use https, or a tunnel to localhost", url.authority());
    return url;
}

std::string percent_encode(std::string_view text, std::string_view kept) {
    std::string encoded;
    for (const char& c : text) {
        if (is_letter(c) || is_digit(c) || contains("-._~", {&c, 1}) || contains(kept, {&c, 1}))
            encoded += c;
        else
            encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
    return encoded;
}

std::string percent_decode(std::string_view text) {
    std::string decoded;
    for (size_t i = 0; i < text.size(); ++i) {
        unsigned char byte = 0;
        const char* digits = text.data() + i + 1;
        if (text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
            decoded += static_cast<char>(byte);
            i += 2;
        } else {
            decoded += text[i] == '+' ? ' ' : text[i];
        }
    }
    return decoded;
}

} // namespace sfit
