#pragma once

#include "agent/setup/footprint.hpp"

namespace sfit {

/// bash, zsh, fish or tcsh, from $SHELL; empty for any other.
std::string login_shell();

/// The file that the shell reads as it starts.
std::string startup_file(const std::string& shell);

/// Puts the wrapper before sbatch: as an alias, or with `by_link` on PATH, where scripts find it too.
void hook_shell(Footprint& footprint, const std::string& shell, bool by_link);

} // namespace sfit
