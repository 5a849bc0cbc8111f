#include "agent/targets/http/addresses.hpp"

#include "agent/targets/http/client.hpp"
#include "agent/targets/target.hpp"

#include <netdb.h>

#include <thread>

namespace sfit {
namespace {

Words ask_resolver(const std::string& host) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int failure = getaddrinfo(host.c_str(), nullptr, &hints, &found); failure != 0)
        throw NotSent("cannot find {}: {}", host, gai_strerror(failure));
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
    Words addresses;
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
        std::array<char, NI_MAXHOST> text{};
        if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0)
            addresses.emplace_back(text.data());
    }
    return addresses;
}

} // namespace

Words addresses_of(const std::string& host, const Deadline& deadline) {
    // The resolver cannot be interrupted, so a slow one is left to finish on a thread that shares nothing.
    std::packaged_task<Words(const std::string&)> lookup(ask_resolver);
    std::future<Words> answer = lookup.get_future();
    std::thread(std::move(lookup), host).detach();
    if (!deadline.wait_for(answer)) throw NotSent("cannot find {}: no answer in time", host);
    Words addresses = answer.get();
    if (std::ranges::any_of(addresses, is_metadata_host))
        throw Rejected("{} is an instance-metadata address, which sfit never contacts", host);
    return addresses;
}

} // namespace sfit
