#include "agent/store/watch_table.hpp"

#include "common/os/error.hpp"
#include "common/state/json_fields.hpp"
#include "policy/slurm/task_set.hpp"

namespace sfit {

// clang-format off
void fields(Watching& x, auto&& f) { f("missing_since", x.missing_since); f("update_answered", x.update_answered); }
void fields(Requeueing& x, auto&& f) {
    f("blocked", x.blocked); f("held", x.held); f("update_answered", x.update_answered); f("outcome", x.refusal);
    f("missing_since", x.missing_since);
}
void fields(Resubmitting& x, auto&& f) { f("mark", x.mark); f("missing_since", x.missing_since); }
void fields(Ended& x, auto&& f) { f("outcome", x.summary); f("notice_due", x.notice_due); }
void fields(Completed& x, auto&& f) { fields(static_cast<Ended&>(x), f); f("step_killed", x.step_killed); }
void fields(Failed& x, auto&& f) { fields(static_cast<Ended&>(x), f); f("may_migrate", x.may_migrate); }
void fields(Task& x, auto&& f) {
    f("number", x.number); f("slurm_id", x.slurm_id); phase_fields("state", x.phase, f); f("attempt", x.attempt);
    f("first_submit", x.first_submit); f("seen", x.seen); f("handled_submit", x.handled_submit);
    f("limits", x.limits); f("cpus", x.cpus); f("partition", x.partition); f("retry_core_hours", x.retry_core_hours);
    f("no_retry", x.no_retry.text); f("no_retry_kind", x.no_retry.kind); f("logs", x.logs);
    f("target", x.target); f("trip", x.trip); f("stand_in", x.stand_in.id); f("stand_in_refused", x.stand_in.refused);
    f("home_logs", x.home_logs); f("failed_targets", x.failed_targets); f("lost_submissions", x.lost_submissions);
    f("sent_by_hand_to", x.sent_by_hand_to); f("stand_in_sent", x.stand_in.sent); f("early_raise", x.early_raise);
    f("outgrown", x.outgrown); f("was_requeueable", x.was_requeueable); f("cannot_hold", x.cannot_hold);
}
// clang-format on

namespace {

/// The rows must be record, open, changed.
std::vector<Watch> read_watches(Store& store, Query rows) {
    std::vector<Watch> watches;
    while (rows.next()) {
        Watch watch{
            .record = decode<SubmissionRecord>(rows.text()), .open = rows.integer() != 0, .changed = rows.instant()};
        Query tasks =
            store.database().query("SELECT task FROM tasks WHERE token = ? ORDER BY number", watch.record.token);
        while (tasks.next()) watch.tasks.push_back(from_cbor<Task>(tasks.text()));
        watches.push_back(std::move(watch));
    }
    return watches;
}

std::vector<SubmissionRecord> read_records(Query rows) {
    std::vector<SubmissionRecord> records;
    while (rows.next()) records.push_back(decode<SubmissionRecord>(rows.text()));
    return records;
}

} // namespace

bool add_submission(Store& store, const SubmissionRecord& record) {
    const Instant at = record.job.submitted;
    if (store.database().execute("INSERT OR IGNORE INTO submissions VALUES (?,?,?,?,?,?,?,?,?)", record.token,
                                 record.job_id, at, record.job.identity.name, record.watched, record.needs_agent(),
                                 record.cut, at, Blob{encode(record)}) == 0)
        return false;
    for (const Task& task : tasks_of(record)) put_task(store, record.token, task);
    return true;
}

void update_record(Store& store, const SubmissionRecord& record) {
    store.database().execute("UPDATE submissions SET job_id = ?, record = ? WHERE token = ?", record.job_id,
                             Blob{encode(record)}, record.token);
}

void set_open(Store& store, const std::string& token, bool open, Instant at) {
    store.database().execute("UPDATE submissions SET open = ?, changed = ? WHERE token = ?", open, at, token);
}

void put_task(Store& store, const std::string& token, const Task& task) {
    store.database().execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?)", token, task.number, Blob{to_cbor(task)});
}

void add_successor(Store& store, const std::string& token, const std::string& job_id, Instant submitted) {
    store.database().execute("INSERT OR REPLACE INTO successors VALUES (?, ?, ?)", job_id, token, submitted);
}

std::optional<Match> find_submission(Store& store, std::string_view job_id, Instant before) {
    Query query = store.database().query(
        "SELECT record, submitted AS at FROM submissions WHERE job_id = ?1 AND submitted <= ?2 UNION ALL "
        "SELECT record, s.submitted FROM successors s JOIN submissions USING (token) WHERE s.job_id = ?1 AND "
        "s.submitted <= ?2 "
        "ORDER BY at DESC LIMIT 1",
        job_id, before);
    if (!query.next()) return std::nullopt;
    return Match{decode<SubmissionRecord>(query.text()), query.instant()};
}

std::optional<SubmissionRecord> find_unnumbered(Store& store, const std::string& name, Instant submitted) {
    Query query = store.database().query("SELECT record FROM submissions WHERE job_id = '' AND submitted BETWEEN ?1 - "
                                         "30 AND ?1 + 30 AND name = ?2 AND NOT watched "
                                         "ORDER BY abs(submitted - ?1), rowid LIMIT 1",
                                         submitted, name);
    return query.next() ? std::optional(decode<SubmissionRecord>(query.text())) : std::nullopt;
}

std::vector<SubmissionRecord> submissions_after(Store& store, Instant after, const SubmissionRecord& like) {
    return read_records(
        store.database().query("SELECT record FROM submissions WHERE submitted > ? AND name = ? AND token != ?", after,
                               like.job.identity.name, like.token));
}

std::vector<SubmissionRecord> submissions_with_cuts(Store& store) {
    return read_records(store.database().query("SELECT record FROM submissions WHERE cut"));
}

void note_cut_ended(Store& store, const std::string& token) {
    store.database().execute("UPDATE submissions SET cut = 0 WHERE token = ?", token);
}

std::optional<Instant> earliest_submission(Store& store) {
    Query query = store.database().query("SELECT submitted FROM submissions ORDER BY submitted LIMIT 1");
    return query.next() ? std::optional(query.instant()) : std::nullopt;
}

Watch load_watch(Store& store, const std::string& token) {
    return read_watches(store,
                        store.database().query("SELECT record, open, changed FROM submissions WHERE token = ?", token))
        .at(0);
}

std::vector<Watch> load_open_watches(Store& store) {
    return read_watches(
        store,
        store.database().query("SELECT record, open, changed FROM submissions WHERE open ORDER BY submitted, rowid"));
}

std::vector<Watch> load_recent_watches(Store& store, Instant since) {
    return read_watches(store,
                        store.database().query("SELECT record, open, changed FROM submissions WHERE watched AND (open "
                                               "OR changed >= ?) ORDER BY submitted, length(job_id), job_id",
                                               since));
}

bool has_watched_work(Store& store) {
    return store.database().query("SELECT 1 FROM submissions WHERE open AND watched LIMIT 1").next();
}

bool has_open_work(Store& store) {
    return store.database()
        .query("SELECT 1 FROM submissions WHERE open UNION ALL SELECT 1 FROM trips WHERE open LIMIT 1")
        .next();
}

void add_event(Store& store, const std::string& token, const Event& event) {
    store.database().execute("INSERT INTO events VALUES (?, ?, ?, ?)", token, event.number, event.at, event.text);
}

std::vector<Event> load_events(Store& store, const std::string& token) {
    std::vector<Event> events;
    Query rows = store.database().query("SELECT number, at, text FROM events WHERE token = ? ORDER BY rowid", token);
    while (rows.next()) events.push_back({static_cast<int>(rows.integer()), rows.instant(), rows.text()});
    return events;
}

void count_aside(Store& store, std::string_view reason, Instant at) {
    store.database().execute("INSERT INTO asides VALUES (?1, 1, ?2) ON CONFLICT (reason) DO UPDATE SET count = count + "
                             "1, last = max(last, ?2)",
                             reason, at);
}

std::map<std::string, std::int64_t> load_asides(Store& store) {
    std::map<std::string, std::int64_t> counts;
    Query rows = store.database().query("SELECT reason, count FROM asides");
    while (rows.next()) {
        const std::string reason = rows.text();
        counts[reason] = rows.integer();
    }
    return counts;
}

NamedJob find_named_job(Store& store, const std::string& text) {
    const auto number = task_index(text);
    if (!all_digits(array_id(text)) || (contains(text, "_") && !number))
        throw Error("{} is not a job id such as 123 or 123_4", printable(text));
    const auto match = find_submission(store, array_id(text));
    if (!match) throw Error("job {} was not submitted through sfit on this cluster, or sfit stood aside for it", text);
    NamedJob job{load_watch(store, match->record.token), number};
    if (number && job.watch.record.watched && job.watch.find(*number) == nullptr)
        throw Error("job {} has no task {}", array_id(text), *number);
    return job;
}

} // namespace sfit
