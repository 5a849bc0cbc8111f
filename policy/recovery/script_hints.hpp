#pragma once

#include "policy/base/units.hpp"

#include <vector>

namespace sfit {

/// What a job's script and options suggest. None of it counts unless Slurm's record of an attempt bears it out.
struct ScriptHints {
    int warning_signal = 0;       ///< which --signal has Slurm send before the time limit
    Seconds warning_time{0};      ///< how long before
    bool limits_steps = false;    ///< each of its srun lines states a fixed size of memory
    bool sizes_by_memory = false; ///< it reads how much memory the job has
    bool resumes = false;         ///< from its own checkpoint
    std::vector<int> retry_on;    ///< the exit statuses with which it asks for another run
    bool uses_gpus = false;
    bool heap_follows_memory = false; ///< it computes a Java heap from the job's memory
    std::string fixed_heap;           ///< where it states one, such as "-Xmx4g on line 7"
};

/// The bounds on a job that resumes. A segment is one of its runs that ends at the time limit.
struct ResumeSettings {
    std::string progress; ///< a file or folder that each segment must change
    Seconds total_time{0};
};

} // namespace sfit
