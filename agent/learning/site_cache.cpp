#include "agent/learning/publish.hpp"

namespace sfit {

Site stored_site(Store& store) {
    const auto bytes = store.value("site");
    return bytes ? decode<Site>(*bytes) : Site{};
}

void store_site(Store& store, const Site& site) { store.set_value("site", encode(site)); }

namespace {

bool site_is_fresh(Store& store, Instant now, Seconds max_age) {
    const auto learned = store.instant("site_learned");
    return learned && std::chrono::abs(now - *learned) < max_age;
}

bool learn_site(Store& store, Site site, Instant now) {
    const Site before = stored_site(store);
    if (!before.cluster.empty() && before.cluster != site.cluster)
        throw OtherCluster("{} belongs to cluster {}, but this is {}; set `cluster` in each one's "
                           "/etc/sfit/config.toml, or use a different SFIT_HOME",
                           store.paths().folder, before.cluster, site.cluster);
    // A query may have failed only this once, and the last answer is a better guide than none.
    if (!site.limits_known) {
        site.qos = before.qos;
        site.associations = before.associations;
        site.default_account = before.default_account;
    }
    if (site.partitions.empty()) site.partitions = before.partitions;
    if (site.nodes.empty()) site.nodes = before.nodes;
    site.refuses_updates_until = before.refuses_updates_until;
    site.observed = before.observed;
    std::erase_if(site.observed, [&](const ObservedLimit& limit) { return limit.expires < now; });
    store.transact([&] {
        store_site(store, site);
        store.set_instant("site_learned", now);
    });
    return encode(site) != encode(before);
}

} // namespace

bool refresh_site(Store& store, Cluster& cluster, Seconds max_age) {
    return !site_is_fresh(store, cluster.now(), max_age) && learn_site(store, cluster.site(), cluster.now());
}

bool refresh_site(const StatePaths& paths, Cluster& cluster, Seconds max_age) {
    if (const auto store = Store::open_to_read(paths); store && site_is_fresh(*store, cluster.now(), max_age))
        return false;
    Site site = cluster.site();
    return learn_site(*Store::open_to_write(paths), std::move(site), cluster.now());
}

} // namespace sfit
