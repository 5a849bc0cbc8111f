#pragma once

#include "wrapper/options.hpp"

namespace sfit {

/// The sbatch options that a script's #BSUB lines, or failing those its #PBS lines, stand for.
/// Those that bear on no decision are left out. Throws StandAside where sbatch would reject them.
Options foreign_options(std::string_view script);

} // namespace sfit
