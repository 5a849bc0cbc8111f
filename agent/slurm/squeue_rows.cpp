#include "agent/slurm/squeue_rows.hpp"

#include "common/accounting/sacct_reader.hpp"
#include "common/os/slurm_command.hpp"

#include <algorithm>

namespace sfit {
namespace {

constexpr std::string_view row_end = "\x1f\x1e\n";
constexpr std::array queue_fields{"JobArrayID", "JobID",      "State",      "Reason",    "Dependency", "Partition",
                                  "QOS",        "BatchHost",  "Name",       "WorkDir",   "Comment",    "RestartCnt",
                                  "exit_code",  "Requeue",    "SubmitTime", "StartTime", "EndTime",    "TimeLimit",
                                  "MinMemory",  "tres-alloc", "NumCPUs",    "NumNodes",  "Account",    "MinCPUs"};

JobState queue_state_named(std::string_view name) {
    return name == "REQUEUE_HOLD" ? JobState::pending : job_state_named(name);
}

/// Up to 22.05 squeue prints the status as wait() gives it, and since then as CODE:SIGNAL.
int wait_status_of(std::string_view text) {
    const bool split_up = contains(text, ":");
    const auto first = parse_integer(take_until(text, ':')).value_or(0);
    return static_cast<int>(split_up ? (first & 0xff) << 8 | (parse_integer(text).value_or(0) & 0x7f) : first & 0xffff);
}

using Cells = std::vector<std::string_view>;

/// Puts the name, the folder and the comment together again, where one of them holds the separator.
void rejoin_free_text(Cells& cells) {
    constexpr size_t name = 8;
    const auto join_next = [&](size_t cell) {
        cells[cell] = {cells[cell].data(), cells[cell].size() + 1 + cells[cell + 1].size()};
        cells.erase(cells.begin() + static_cast<std::ptrdiff_t>(cell) + 1);
    };
    while (cells.size() > queue_fields.size()) join_next(cells[name + 1].starts_with('/') ? name + 2 : name);
}

QueuedJob parse_queued(const Cells& cells) {
    auto cell = cells.begin();
    const auto text = [&] { return std::string(*cell++); };
    const auto name = [&] {
        const std::string value = text();
        return value == "(null)" ? "" : value;
    };
    const auto number = [&] { return parse_integer(text()).value_or(0); };
    // A pending job may have a range.
    const auto count = [&] {
        const std::string range = text();
        return static_cast<int>(
            std::clamp<std::int64_t>(parse_integer(range.substr(0, range.find('-'))).value_or(1), 1, 1 << 24));
    };
    const auto instant = [&] { return Instant(Seconds(number())); };
    const auto size = [](std::string_view value) { return parse_size(value, {1}).value_or(Mebibytes{}); };
    return {.id = text(),
            .raw_id = text(),
            .state = queue_state_named(text()),
            .reason = text(),
            .dependency = text(),
            .partition = text(),
            .qos = name(),
            .host = text(),
            .name = text(),
            .directory = text(),
            .comment = text(),
            .restarts = static_cast<int>(number()),
            .wait_status = wait_status_of(text()),
            .requeueable = number() != 0,
            .submitted = instant(),
            .started = instant(),
            .ended = instant(),
            .time_limit = parse_duration(text()).value_or(Seconds(0)),
            .memory = size(text()),
            .total_memory = size(tres_value(text(), "mem")),
            .cpus = count(),
            .nodes = count(),
            .account = name(),
            .node_cpus = count(),
            .suspended = cells[2] == "SUSPENDED"};
}

std::string format_of(const auto& fields) {
    Words format;
    for (const char* field : fields) format.push_back(fmt::format("{}:0{}", field, field_end));
    return join(format, ",") + row_end[1];
}

/// Takes the next whole row from the text.
std::optional<Cells> take_cells(std::string_view& text) {
    const size_t end = text.find(row_end);
    if (end == std::string_view::npos) return std::nullopt;
    Cells cells = split(text.substr(0, end), field_end);
    cells[0] = trim(cells[0]);
    text.remove_prefix(end + row_end.size());
    return cells;
}

} // namespace

std::string queue_format() { return format_of(queue_fields); }

Queue parse_queue(std::string_view text) {
    Queue queue;
    while (auto cells = take_cells(text)) {
        rejoin_free_text(*cells);
        const bool whole = cells->size() == queue_fields.size();
        QueuedJob job = whole ? parse_queued(*cells)
                              : QueuedJob{.id = std::string((*cells)[0]), .state = JobState::other, .unreadable = true};
        if (whole || !queue.contains(job.id)) queue.insert_or_assign(std::string(job.id), std::move(job));
    }
    const auto has_id = [](const auto& entry) { return !entry.first.empty() && is_digit(entry.first[0]); };
    if (!trim(text).empty() || (!queue.empty() && std::ranges::none_of(queue, has_id)))
        throw NoAnswer("cannot read squeue's output: {}", printable(text.substr(0, 200)));
    return queue;
}

std::string logs_format() { return format_of(std::array{"JobArrayID", "STDOUT", "STDERR"}); }

std::map<std::string, LogPatterns> parse_logs(std::string_view text) {
    const auto pattern = [](std::string_view cell) {
        return std::string(cell == "N/A" || cell == "(null)" ? "" : cell);
    };
    std::map<std::string, LogPatterns> logs;
    while (const auto cells = take_cells(text))
        if (cells->size() == 3) logs[std::string((*cells)[0])] = {pattern((*cells)[1]), pattern((*cells)[2])};
    return logs;
}

std::string choices_format() {
    return format_of(std::array{"JobArrayID", "ExcNodes", "Feature", "tres-per-node", "tres-per-job", "tres-per-task",
                                "tres-per-socket"});
}

std::map<std::string, QueuedChoice> parse_choices(std::string_view text) {
    std::map<std::string, QueuedChoice> choices;
    while (const auto cells = take_cells(text))
        if (cells->size() > 2)
            choices[std::string((*cells)[0])] = {std::string((*cells)[1] == "(null)" ? "" : (*cells)[1]),
                                                 join({cells->begin() + 2, cells->end()}, " ")};
    return choices;
}

} // namespace sfit
