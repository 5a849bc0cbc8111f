#pragma once

#include "policy/slurm/site.hpp"

namespace sfit {

/// What sacctmgr prints about the limits on this user's jobs.
struct AccountText {
    std::string qos;
    std::string associations; ///< the user's
    std::string accounts;     ///< the tree above them, as far as it is shown
    std::string default_account;
};

/// Nothing if sacctmgr is refused or does not answer.
std::optional<AccountText> query_accounts(const std::string& cluster);

/// Gives the site its QOS, its associations and the default account.
void add_accounts(Site& site, const AccountText& text);

} // namespace sfit
