#pragma once

#include "policy/accounting.hpp"
#include "policy/text.hpp"

namespace sfit {

/// Text in a job's log that points to a cause.
struct Signature {
    enum class Meaning {
        memory_kill,        ///< Slurm's own report that it killed something for memory
        time_kill,          ///< Slurm's own report that it stopped the script at the time limit
        allocation_failure, ///< the program's own report that it was refused memory
        incurable,          ///< more of the job's memory or time will not help
    };
    std::string name;
    Words texts; ///< any one of them, exactly
    Meaning meaning = Meaning::incurable;
    std::string advice;
};

struct Diagnosis {
    Ending ending = Ending::unknown; ///< unknown means not known yet
    bool retryable = false;
    std::string summary; ///< completes the sentence "The job ..."
    Words evidence;
    std::string advice;
};

/// `log_tail` is empty if the log says nothing, and absent if it could not be read. Under Slurm's
/// VSizeFactor the address space follows the memory limit, so more memory cures a failed allocation.
Diagnosis diagnose(const JobRecord& record, const std::optional<std::string>& log_tail,
                   const std::vector<Signature>& signatures, bool address_space_follows_memory = false);

/// For a record that comes without its log.
Ending ending_of(const JobRecord& record);

} // namespace sfit
