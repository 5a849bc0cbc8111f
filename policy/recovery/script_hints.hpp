#pragma once

#include "policy/base/units.hpp"

namespace sfit {

/// What a job's script and options suggest. None of it counts unless Slurm's record of an attempt bears it out.
struct ScriptHints {
    int warning_signal = 0;       ///< which --signal has Slurm send before the time limit
    Seconds warning_time{0};      ///< how long before
    bool limits_steps = false;    ///< each of its srun lines states a fixed size of memory
    bool sizes_by_memory = false; ///< it reads how much memory the job has
};

} // namespace sfit
