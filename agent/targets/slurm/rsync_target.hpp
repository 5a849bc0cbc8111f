#pragma once

#include "agent/targets/target.hpp"
#include "common/os/process.hpp"

namespace sfit {

/// How long a whole call may take.
struct RsyncPatience {
    Seconds script{90};
    Seconds transfer = Minutes(15); ///< the time to carry the files is added
};

/// A target whose files are copied by rsync: over ssh, or to a mount of its file system.
class RsyncTarget : public RemoteTarget {
public:
    explicit RsyncTarget(TargetConfig config, RsyncPatience patience = {})
        : config_(std::move(config)), patience_(patience) {}

    void stage(const JobBundle& bundle, const std::string& controls) final;
    void revoke(const std::string& token) final;
    void fetch(const std::string& token, const Words& outputs, const std::string& folder,
               const std::string& scratch) final;
    void discard(const std::string& token) final;
    std::string address(const std::string& token) const final;

protected:
    const TargetConfig& config() const { return config_; }
    /// The token's folder, as run_there() sees it.
    std::string folder_for(const std::string& token) const;
    /// Runs a POSIX shell script on the host; without one, here. Throws NotSent if it certainly did not start.
    CommandResult run_there(const std::string& script) const;
    /// Its output, or NoAnswer.
    std::string ask_there(const std::string& script) const;
    /// Proves that files can be staged.
    void check_folder() const;

private:
    Words ssh_command() const;
    Seconds time_to_fetch(const std::string& token) const;
    void rsync(const Words& arguments, Seconds carrying, std::string input = {}) const;

    TargetConfig config_;
    RsyncPatience patience_;
};

} // namespace sfit
