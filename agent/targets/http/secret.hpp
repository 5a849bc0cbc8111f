#pragma once

#include "common/config/target_config.hpp"

namespace sfit {

/// What a command that hands out a secret prints. Its errors are not passed on, since they may hold the secret.
std::string secret_from_command(const Words& command);

/// The target's JWT, from its file, variable or command. Throws Rebuffed.
std::string read_token(const TargetConfig& config);

/// A server's words, fit for a log: short, printable, and without the secrets that it may have echoed.
std::string scrubbed(std::string text, const Words& secrets);

} // namespace sfit
