#pragma once

#include <string>
#include <string_view>

namespace sfit {

struct Url {
    bool secure = true;
    std::string host; ///< an IPv6 address is without its brackets
    int port = 443;
    std::string path; ///< without a last slash

    /// As in a Host header.
    std::string authority() const;
    bool is_loopback() const;
};

/// An Error if a secret must not be sent there: in the clear to another machine, or to an instance-metadata address.
Url parse_url(std::string_view text);

/// Whether the name, or the address as inet_ntop() prints it, is link-local or a cloud's metadata service.
bool is_metadata_host(std::string_view host);

/// Escapes all but RFC 3986's unreserved characters and those in `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = "");
/// A plus stands for a space.
std::string percent_decode(std::string_view text);

} // namespace sfit
