#include "agent/store/run_table.hpp"

#include <algorithm>
#include <fmt/core.h>

namespace sfit {
namespace {

Resources read_resources(Query& row) { return {Seconds(row.integer()), {row.real()}}; }

std::uint64_t read_fingerprint(Query& row) { return static_cast<std::uint64_t>(row.integer()); }

std::string curve_text(const std::vector<float>& curve) {
    Words points;
    for (const float point : curve) points.push_back(fmt::format("{:.1f}", point));
    return join(points, " ");
}

Run read_run(Query& row) {
    Run run;
    run.id = row.text();
    run.job.submitted = row.instant();
    run.started = row.instant();
    run.user = row.text();
    row.integer();
    row.text();
    run.attempt = static_cast<int>(row.integer());
    run.job.identity = {row.text(), read_fingerprint(row), read_fingerprint(row), read_fingerprint(row), row.real()};
    run.job.partition = row.text();
    run.job.cpus = std::max(1, static_cast<int>(row.integer()));
    run.job.request = read_resources(row);
    run.granted = read_resources(row);
    run.elapsed = Seconds(row.integer());
    run.peak.total = {row.real()};
    run.peak.partial = row.integer() != 0;
    run.cpu_time = Seconds(row.integer());
    run.ended = row.instant();
    run.ending = ending_named(row.text());
    run.nodes = static_cast<int>(row.integer());
    run.tasks = static_cast<int>(row.integer());
    run.peak.least = {row.real()};
    run.job.unstated = {row.integer() != 0, row.integer() != 0};
    run.account = row.text();
    run.gpus.count = static_cast<int>(row.integer());
    if (const double busy = row.real(); busy >= 0) run.gpus.busy = busy;
    run.gpus.memory = {row.real()};
    run.peak.sampled = {row.real()};
    const std::string curve = row.text();
    for (const std::string_view point : split_words(curve))
        run.peak.curve.push_back(static_cast<float>(parse_number(point).value_or(0)));
    row.integer();
    run.projected = Seconds(row.integer());
    run.job.identity.arguments = read_fingerprint(row);
    run.job.identity.parameters = row.text();
    return run;
}

} // namespace

bool store_run(Store& store, const Run& run, const RunOrigin& origin) {
    Database& database = store.database();
    const Job& job = run.job;
    const Identity& identity = job.identity;
    const auto insert = [&] {
        return database.execute(
                   "INSERT OR IGNORE INTO runs VALUES "
                   "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                   run.id, job.submitted, run.started, run.user, origin.own, origin.token, run.attempt, identity.name,
                   identity.application, identity.program, identity.invocation, identity.input_bytes, job.partition,
                   job.cpus, job.request.time, job.request.memory, run.granted.time, run.granted.memory, run.elapsed,
                   run.peak.total, run.peak.partial, run.cpu_time, run.ended, name_of(run.ending), run.nodes, run.tasks,
                   run.peak.least, job.unstated.time, job.unstated.memory, run.account, run.gpus.count,
                   run.gpus.busy.value_or(-1), run.gpus.memory, run.peak.sampled, curve_text(run.peak.curve),
                   static_cast<int>(origin.cause), run.projected, identity.arguments, identity.parameters) > 0;
    };
    if (insert()) return true;
    const int outdated = database.execute(
        "DELETE FROM runs WHERE id = ?1 AND submitted = ?2 AND started = ?3 AND (?4 OR (token = '' AND "
        "(?5 != '' OR own < ?6 OR (used_mebibytes = 0 AND ?7 > 0) OR (ending = 'unknown' AND ?8 != 'unknown'))))",
        run.id, job.submitted, run.started, origin.diagnosed, origin.token, origin.own, run.peak.total,
        name_of(run.ending));
    if (outdated > 0) return insert();
    // The run stays, since its ending may rest on its log; but its memory may now be known better.
    const bool step_failed = run.ending == Ending::out_of_memory || run.ending == Ending::failed;
    return database.execute(
               "UPDATE runs SET used_mebibytes = ?4, least_mebibytes = ?5, undersampled = ?6, "
               "sampled_mebibytes = ?9, memory_curve = ?10, "
               "ending = iif(?7 AND ending IN ('completed', 'cancelled', 'interrupted'), ?8, ending) "
               "WHERE id = ?1 AND submitted = ?2 AND started = ?3 AND (?4 > 0 OR ?7) "
               "AND (least_mebibytes IS NULL OR least_mebibytes < ?5) AND (?10 != '' OR memory_curve = '')",
               run.id, job.submitted, run.started, run.peak.total, run.peak.least, run.peak.partial, step_failed,
               name_of(run.ending), run.peak.sampled, curve_text(run.peak.curve)) > 0;
}

int earlier_attempts(Store& store, const std::string& token, const std::string& id, Instant submitted) {
    return static_cast<int>(store.database().number(
        "SELECT count(*) FROM runs WHERE id = ? AND submitted < ? AND token = ?", id, submitted, token));
}

std::optional<Run> latest_run(Store& store, const std::string& token, const std::string& id) {
    Query row = store.database().query(
        "SELECT * FROM runs WHERE id = ? AND token = ? ORDER BY attempt DESC, submitted DESC LIMIT 1", id, token);
    return row.next() ? std::optional(read_run(row)) : std::nullopt;
}

std::optional<Run> first_run(Store& store, const std::string& token, const std::string& id) {
    Query row = store.database().query("SELECT * FROM runs WHERE id = ? AND token = ? AND attempt = 1", id, token);
    return row.next() ? std::optional(read_run(row)) : std::nullopt;
}

std::vector<Run> runs_of_submission(Store& store, const std::string& token, const std::string& job_id) {
    Query rows = store.database().query(
        "SELECT * FROM runs WHERE id >= ?1 AND id < ?1 || '`' AND token = ?2 ORDER BY ended", job_id, token);
    std::vector<Run> runs;
    while (rows.next()) runs.push_back(read_run(rows));
    return runs;
}

Resources most_granted(Store& store, const std::string& token, const std::string& job_id,
                       const std::string& partition) {
    Query row = store.database().query("SELECT max(granted_seconds), max(granted_mebibytes) FROM runs "
                                       "WHERE id >= ?1 AND id < ?1 || '`' AND token = ?2 AND partition = ?3",
                                       job_id, token, partition);
    row.next();
    return read_resources(row);
}

std::vector<Run> load_runs(Store& store, std::int64_t limit) {
    Query rows = store.database().query("SELECT * FROM runs WHERE own ORDER BY ended DESC, rowid DESC LIMIT ?", limit);
    std::vector<Run> runs;
    while (rows.next()) runs.push_back(read_run(rows));
    std::ranges::reverse(runs);
    return runs;
}

void visit_runs(Store& store, bool everyones, const std::function<void(const Run&)>& visit) {
    for (Query rows = store.database().query("SELECT * FROM runs WHERE own OR ? ORDER BY ended, rowid", everyones);
         rows.next();)
        visit(read_run(rows));
}

History load_history(Store& store) {
    History history;
    for (const Run& run : load_runs(store, runs_considered)) history.add(run);
    return history;
}

std::int64_t count_own_runs(Store& store) { return store.database().number("SELECT count(*) FROM runs WHERE own"); }

std::int64_t last_run_row(Store& store) { return store.database().number("SELECT coalesce(max(rowid), 0) FROM runs"); }

void own_runs_after(Store& store, std::int64_t row, const std::string& user) {
    store.database().execute("UPDATE runs SET own = 1 WHERE rowid > ? AND user = ?", row, user);
}

void discount_memory_kills(Store& store, const std::string& token, const std::string& id) {
    store.database().execute("UPDATE runs SET ending = ? WHERE id = ? AND token = ? AND ending = ?",
                             name_of(Ending::failed), id, token, name_of(Ending::out_of_memory));
}

void add_log_findings(Store& store, const Run& run, const Diagnosis& diagnosis) {
    store.database().execute(
        "UPDATE runs SET cause = ?, projected_seconds = ? WHERE id = ? AND submitted = ? AND started = ?",
        static_cast<int>(diagnosis.cause), diagnosis.need, run.id, run.job.submitted, run.started);
}

std::map<Cause, std::int64_t> count_causes(Store& store, Instant since) {
    std::map<Cause, std::int64_t> counts;
    for (Query rows =
             store.database().query("SELECT cause, count(*) FROM runs WHERE own AND cause > 0 AND ended >= ? AND "
                                    "ending IN ('failed', 'out_of_memory', 'timeout') GROUP BY cause",
                                    since);
         rows.next();) {
        const auto cause = static_cast<Cause>(std::min(rows.integer(), static_cast<std::int64_t>(Cause::unknown)));
        counts[cause] += rows.integer();
    }
    return counts;
}

} // namespace sfit
