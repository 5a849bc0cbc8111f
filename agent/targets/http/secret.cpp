#include "agent/targets/http/client.hpp"

#include "agent/targets/target.hpp"
#include "common/os/files.hpp"
#include "common/os/process.hpp"
#include "common/os/system.hpp"

#include <algorithm>

namespace sfit {

std::string secret_from_command(Command command, std::string_view name) {
    command.timeout = Seconds(30);
    CommandResult result;
    try {
        result = run(command);
    } catch (const Error& error) {
        throw NotSent("{} failed: {}", name, error.what());
    }
    if (!result.succeeded())
        throw NotSent("{} failed: {}", name,
                      result.timed_out ? "no answer in time" : fmt::format("exit status {}", result.status));
    return std::move(result.output);
}

std::string read_token(const TargetConfig& config) {
    constexpr size_t largest_token = 1 << 16;
    const auto [source, text] = [&]() -> std::pair<std::string, std::string> {
        if (!config.token_command.empty())
            return {"token_command's output", secret_from_command({config.token_command}, "token_command")};
        if (!config.token_file.empty())
            return {config.token_file, read_file(config.token_file, largest_token).value_or("")};
        return {"$" + config.token_variable, variable_or_empty(config.token_variable.c_str())};
    }();
    std::string_view token = text;
    take_prefix(token, byte_order_mark);
    take_prefix(token = trim(token), "export ");
    take_prefix(token, "SLURM_JWT=");
    if (token.empty() || !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }))
        throw NotSent("there is no token in {}", source);
    return std::string(token);
}

std::string scrubbed(std::string text, const Words& secrets) {
    for (const std::string& secret : secrets)
        for (size_t at = 0; !secret.empty() && (at = text.find(secret, at)) != std::string::npos; at += 3)
            text.replace(at, secret.size(), "***");
    return printable(trim(text).substr(0, 300));
}

} // namespace sfit
