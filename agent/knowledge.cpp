#include "agent/knowledge.hpp"

#include "agent/console.hpp"
#include "agent/run_table.hpp"
#include "agent/watch_table.hpp"
#include "common/error.hpp"
#include "common/files.hpp"
#include "common/snapshot.hpp"
#include "common/toml_file.hpp"

namespace sfit {
namespace {

constexpr size_t largest_data_file = 8 << 20;

Signature::Meaning meaning_named(const std::string& name) {
    using Meaning = Signature::Meaning;
    if (name == "memory_kill") return Meaning::memory_kill;
    if (name == "time_kill") return Meaning::time_kill;
    if (name == "incurable") return Meaning::incurable;
    throw Error("expected memory_kill, time_kill or incurable");
}

} // namespace

Model load_model(const std::optional<StatePaths>& paths) {
    Words places{config_folders().front() + "/model.json", share_folder() + "/model.json"};
    if (paths) places.insert(places.begin(), paths->model());
    for (const std::string& path : places) {
        try {
            if (const auto text = read_file(path, largest_data_file)) return parse_model(*text);
        } catch (const Error& error) {
            warn(fmt::format("cannot use {}: {}", path, error.what()));
        }
    }
    throw Error("there is no usable model at {}; install sfit again", places.back());
}

std::vector<Signature> parse_signatures(std::string_view toml, const std::string& file_name) {
    std::map<int, Signature> by_line;
    for_each_entry(toml, file_name, [&](const TomlEntry& entry) {
        const Words keys{"signature.name", "signature.text", "signature.meaning", "signature.advice"};
        if (entry.table_line == 0) throw Error("expected it under [[signature]]");
        Signature& signature = by_line[entry.table_line];
        if (entry.key == keys[0])
            signature.name = as_text(entry.value);
        else if (entry.key == keys[1])
            signature.texts =
                std::holds_alternative<Words>(entry.value) ? as_list(entry.value) : Words{as_text(entry.value)};
        else if (entry.key == keys[2])
            signature.meaning = meaning_named(as_text(entry.value));
        else if (entry.key == keys[3])
            signature.advice = as_text(entry.value);
        else
            throw Error("unknown key{}", suggestion(entry.key, keys));
    });
    std::vector<Signature> signatures;
    for (auto& [line, signature] : by_line) {
        std::erase(signature.texts, "");
        if (signature.name.empty() || signature.texts.empty())
            throw Error("{}:{}: a signature needs a name and a text", file_name, line);
        signatures.push_back(std::move(signature));
    }
    return signatures;
}

std::vector<Signature> load_signatures() {
    Words folders = config_folders();
    folders.insert(folders.begin(), share_folder());
    std::vector<Signature> signatures;
    for (const std::string& folder : folders) {
        const std::string path = folder + "/signatures.toml";
        try {
            const auto more = parse_signatures(read_file(path, largest_data_file).value_or(""), path);
            signatures.insert(signatures.begin(), more.begin(), more.end());
        } catch (const Error& error) {
            warn(error.what());
        }
    }
    // Without Slurm's own phrases, a job stopped at its limit would pass for one that had finished.
    if (signatures.empty()) throw Error("{}/signatures.toml is missing; install sfit again", share_folder());
    return signatures;
}

Site stored_site(Store& store) {
    const auto bytes = store.value("site");
    return bytes ? decode<Site>(*bytes) : Site{};
}

bool refresh_site(Store& store, Cluster& cluster, Seconds max_age) {
    const auto learned = store.instant("site_learned");
    if (learned && std::chrono::abs(cluster.now() - *learned) < max_age) return false;
    const Site before = stored_site(store);
    const Site site = cluster.site();
    if (!before.cluster.empty() && before.cluster != site.cluster)
        throw OtherCluster("{} belongs to cluster {}, but this is {}; set `cluster` in each one's "
                           "/etc/sfit/config.toml, or use a different SFIT_HOME",
                           store.paths().folder, before.cluster, site.cluster);
    store.transact([&] {
        store.set_value("site", encode(site));
        store.set_instant("site_learned", cluster.now());
    });
    return encode(site) != encode(before);
}

bool snapshot_is_usable(const StatePaths& paths) {
    try {
        return read_snapshot(paths.snapshot()).has_value();
    } catch (const Error&) {
        return false;
    }
}

void publish_snapshot(Store& store, const Model& model) {
    Snapshot snapshot{model, load_history(store), stored_site(store)};
    snapshot.history.compact();
    for (const Watch& watch : load_open_watches(store))
        for (const Task& task : watch.tasks)
            if (task.attempt > 1 && !task.concluded()) snapshot.history.note_retry(watch.record.job_id, task.limits);
    store.require_lease();
    replace_file(store.paths().snapshot(), encode_snapshot(snapshot));
}

} // namespace sfit
