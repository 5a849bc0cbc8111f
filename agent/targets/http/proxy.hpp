#pragma once

#include "agent/targets/http/client.hpp"

#include <optional>

namespace sfit {

struct Proxy {
    std::string host;
    int port = 80;
    std::string user;
    std::string password;
};

/// Reads [http://][USER:PASSWORD@]HOST[:PORT]. Its Error quotes none of the text, which may hold the password.
Proxy parse_proxy(std::string_view text);

/// The one that https_proxy and no_proxy give for the server. Loopback is always reached directly.
std::optional<Proxy> proxy_for(const Url& url);

} // namespace sfit
