#include "agent/store/unretried.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/state/spool.hpp"

#include <map>

namespace sfit {

std::vector<SubmissionRecord> denied_opt_ins(const StatePaths& paths, Instant since) {
    std::map<std::string, SubmissionRecord> by_token;
    const auto keep = [&](const auto& read) {
        try {
            const SubmissionRecord record = read();
            if (!record.obstacles.empty() && !record.directory.empty() && record.job.submitted >= since)
                by_token[record.token] = record;
        } catch (const Error&) {
            // The agent has just taken it, or will set it aside.
        }
    };
    // The spool is read first, so that a record on its way into the history is seen in one or the other.
    for (const std::string& name : list_folder(paths.spool()))
        keep([&] { return read_spooled(path_in(paths.spool(), name)); });
    if (const auto store = Store::open_to_read(paths)) {
        // Few records have an obstacle, and the name of its field finds them without decoding the rest.
        Query rows = store->database().query(
            "SELECT record FROM submissions WHERE submitted >= ? AND instr(record, CAST('obstacle_kind' AS BLOB))",
            since);
        while (rows.next()) keep([&] { return decode<SubmissionRecord>(rows.text()); });
    }
    std::vector<SubmissionRecord> records;
    records.reserve(by_token.size());
    for (auto& [token, record] : by_token) records.push_back(std::move(record));
    std::ranges::sort(records, {}, [](const SubmissionRecord& record) {
        return std::pair(record.job.submitted, parse_integer(record.printed_id()));
    });
    return records;
}

std::optional<SubmissionRecord> find_left_alone(Store& store, const std::string& job_id) {
    // Every ID;CLUSTER lies in this range, since '<' follows ';'.
    Query query = store.database().query("SELECT record FROM submissions WHERE job_id >= ?1 || ';' AND job_id < ?1 || "
                                         "'<' ORDER BY submitted DESC LIMIT 1",
                                         job_id);
    return query.next() ? std::optional(decode<SubmissionRecord>(query.text())) : std::nullopt;
}

} // namespace sfit
