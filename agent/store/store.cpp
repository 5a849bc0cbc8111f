#include "agent/store/store.hpp"

#include "common/os/deadline.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/process.hpp"

#include <thread>

namespace sfit {
namespace {

/// Entry N takes the format from version N to N + 1. Released entries never change.
constexpr std::array migrations{R"(
    CREATE TABLE facts (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE runs (
        id TEXT NOT NULL, submitted INTEGER NOT NULL, started INTEGER NOT NULL, user TEXT NOT NULL,
        own INTEGER NOT NULL, token TEXT NOT NULL, attempt INTEGER NOT NULL,
        name TEXT NOT NULL, application INTEGER NOT NULL, program INTEGER NOT NULL,
        invocation INTEGER NOT NULL, input_bytes REAL NOT NULL, partition TEXT NOT NULL, cpus INTEGER NOT NULL,
        request_seconds INTEGER NOT NULL, request_mebibytes REAL NOT NULL,
        granted_seconds INTEGER NOT NULL, granted_mebibytes REAL NOT NULL,
        used_seconds INTEGER NOT NULL, used_mebibytes REAL NOT NULL, undersampled INTEGER NOT NULL,
        cpu_seconds INTEGER NOT NULL, ended INTEGER NOT NULL, ending TEXT NOT NULL,
        UNIQUE (id, submitted, started));
    CREATE INDEX own_runs ON runs (ended) WHERE own;
    CREATE TABLE submissions (
        token TEXT PRIMARY KEY, job_id TEXT NOT NULL, submitted INTEGER NOT NULL, name TEXT NOT NULL,
        watched INTEGER NOT NULL, open INTEGER NOT NULL, cut INTEGER NOT NULL, changed INTEGER NOT NULL,
        record BLOB NOT NULL);
    CREATE INDEX submissions_by_id ON submissions (job_id, submitted);
    CREATE INDEX open_submissions ON submissions (submitted) WHERE open;
    CREATE INDEX cut_submissions ON submissions (submitted) WHERE cut;
    CREATE TABLE successors (
        job_id TEXT NOT NULL, token TEXT NOT NULL, submitted INTEGER NOT NULL,
        PRIMARY KEY (job_id, token)) WITHOUT ROWID;
    CREATE TABLE tasks (
        token TEXT NOT NULL, number INTEGER NOT NULL, task BLOB NOT NULL, PRIMARY KEY (token, number));
    CREATE TABLE events (token TEXT NOT NULL, number INTEGER NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
    CREATE INDEX events_by_token ON events (token);
    CREATE TABLE asides (reason TEXT PRIMARY KEY, count INTEGER NOT NULL, last INTEGER NOT NULL) WITHOUT ROWID;
)",
                                R"(
    CREATE TABLE trips (
        token TEXT PRIMARY KEY, target TEXT NOT NULL, decided INTEGER NOT NULL, open INTEGER NOT NULL,
        settled INTEGER NOT NULL, charge REAL NOT NULL, trip BLOB NOT NULL);
    CREATE INDEX open_trips ON trips (decided) WHERE open;
    ALTER TABLE runs ADD COLUMN nodes INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE runs ADD COLUMN tasks INTEGER NOT NULL DEFAULT 1;
)",
                                // An earlier run's peak is only an upper bound, until a sync has read its steps again.
                                R"(
    ALTER TABLE runs ADD COLUMN least_mebibytes REAL;
    ALTER TABLE runs ADD COLUMN time_unstated INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN memory_unstated INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX submissions_by_time ON submissions (submitted);
    DELETE FROM facts WHERE key IN ('synced_from', 'synced_until', 'site_learned');
)",
                                R"(
    ALTER TABLE runs ADD COLUMN account TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD COLUMN gpus INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN gpu_busy REAL NOT NULL DEFAULT -1;
    ALTER TABLE runs ADD COLUMN gpu_mebibytes REAL NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN sampled_mebibytes REAL NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN memory_curve TEXT NOT NULL DEFAULT '';
)",
                                // Records and tasks have members that an earlier release would drop.
                                "",
                                // An earlier record has the agent's notes among its own members.
                                R"(
ALTER TABLE submissions ADD COLUMN notes BLOB;
UPDATE submissions SET notes = record WHERE open OR watched;
ALTER TABLE events ADD COLUMN verbose INTEGER NOT NULL DEFAULT 0;
UPDATE events SET verbose = 1 WHERE text LIKE 'expected cost to completion%';
CREATE TABLE dismissals (id TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
)",
                                R"(
ALTER TABLE runs ADD COLUMN cause INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN projected_seconds INTEGER NOT NULL DEFAULT 0;
)",
                                R"(
ALTER TABLE runs ADD COLUMN arguments INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN parameters TEXT NOT NULL DEFAULT '';
)"};

constexpr int current_format = static_cast<int>(migrations.size());
static_assert(current_format == Lease::format);
/// A writer of any release is waited for.
constexpr int any_format = 0;

} // namespace

std::unique_ptr<Store> Store::open_to_read(const StatePaths& paths) {
    if (!modified_at(paths.history())) return nullptr;
    auto store = std::make_unique<Store>(paths, std::nullopt);
    const int version = store->format_version();
    if (version == current_format) return store;
    store.reset();
    if (version == 0) return nullptr;
    open_to_write(paths); // which upgrades it
    return std::make_unique<Store>(paths, std::nullopt);
}

std::unique_ptr<Store> Store::open_to_rehearse(const StatePaths& paths) {
    auto store = open_to_read(paths);
    if (!store) store = std::make_unique<Store>(paths);
    store->database_.ignores_changes = true;
    return store;
}

std::unique_ptr<Store> Store::try_open_to_write(const StatePaths& paths, Seconds patience) {
    make_folder(paths.folder);
    const Deadline deadline(patience);
    while (true) {
        if (auto lease = Lease::try_acquire(paths.writer_lease(), any_format)) {
            // SQLite would create it readable by all.
            if (!modified_at(paths.history())) replace_file(paths.history(), "");
            auto store = std::make_unique<Store>(paths, std::move(lease));
            store->upgrade();
            return store;
        }
        if (deadline.has_passed()) return nullptr;
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
}

std::unique_ptr<Store> Store::open_to_write(const StatePaths& paths) {
    if (auto store = try_open_to_write(paths, Lease::lifetime + Seconds(10))) return store;
    const auto holder = Lease::holder(paths.writer_lease(), any_format).value_or(Lease::Holder{});
    throw Error("process {} on {} is still writing to {}; try again later", holder.pid, holder.host, paths.history());
}

Store::Store(const StatePaths& paths, std::optional<Lease> lease)
    : paths_(paths), lease_(std::move(lease)),
      database_(
          paths.history(), lease_ ? std::function<void()>() : [paths] { try_open_to_write(paths, Seconds(0)); }) {
    require_private(paths.history());
    if (!lease_) return;
    delay_.emplace();
    while_waiting(this, [this] { lease_->renew(); });
}

Store::Store(StatePaths paths) : paths_(std::move(paths)), database_(":memory:") {
    for (const char* migration : migrations) database_.execute_script(migration);
}

Store::~Store() { while_waiting(this, nullptr); }

int Store::format_version() {
    Query query = database_.query("PRAGMA user_version");
    query.next();
    const auto version = static_cast<int>(query.integer());
    database_.require_whole_pages();
    if (version > current_format || version < 0)
        throw Error("{} has format {}, from a later release of sfit; this one reads up to {}", paths_.history(),
                    version, current_format);
    return version;
}

void Store::upgrade() {
    for (int version = format_version(); version < current_format; ++version)
        transact([&] {
            database_.execute_script(
                fmt::format("{} PRAGMA user_version = {};", migrations.at(static_cast<size_t>(version)), version + 1));
        });
}

void Store::transact(const std::function<void()>& work) {
    keep_leases_alive();
    if (database_.in_transaction() || database_.ignores_changes) return work();
    require_lease();
    database_.execute("BEGIN IMMEDIATE");
    try {
        work();
        require_lease();
        database_.execute("COMMIT");
    } catch (...) {
        if (database_.in_transaction()) database_.execute("ROLLBACK");
        throw;
    }
}

void Store::require_lease() {
    if (!lease_ || !lease_->renew()) throw Error("another sfit process has taken over {}", paths_.history());
}

std::optional<std::string> Store::value(std::string_view key) {
    Query query = database_.query("SELECT value FROM facts WHERE key = ?", key);
    return query.next() ? std::optional(query.text()) : std::nullopt;
}

std::optional<Instant> Store::instant(std::string_view key) {
    const auto seconds = parse_integer(value(key).value_or(""));
    return seconds ? std::optional(Instant(Seconds(*seconds))) : std::nullopt;
}

void Store::set_value(std::string_view key, std::string_view value) {
    transact([&] {
        database_.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", key, Blob{value.empty() ? "" : value});
    });
}

void Store::set_instant(std::string_view key, Instant value) {
    set_value(key, std::to_string(value.time_since_epoch().count()));
}

} // namespace sfit
