#include "agent/slurm/slurm_cluster.hpp"

#include "common/accounting/sacct_reader.hpp"
#include "policy/slurm/task_set.hpp"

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
    const auto count = [&] { return std::max(1, count_or_none(split(*cell++, '-')[0])); };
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

/// The fields of squeue's that show an option of sbatch's.
constexpr auto shape_fields =
    std::to_array<std::pair<const char*, std::string_view>>({{"Partition", "partition"},
                                                             {"QOS", "qos"},
                                                             {"Account", "account"},
                                                             {"Feature", "constraint"},
                                                             {"Licenses", "licenses"},
                                                             {"tres-per-node", "gres"},
                                                             {"tres-per-job", "gpus"},
                                                             {"tres-per-task", "gpus-per-task"},
                                                             {"tres-per-socket", "gpus-per-socket"}});
constexpr std::array other_detail_fields{"JobArrayID", "STDOUT",  "STDERR",   "ExcNodes", "EligibleTime",
                                         "State",      "NumCPUs", "NumNodes", "MinCPUs",  "tres-alloc"};

std::string_view stated(std::string_view cell) { return cell == "N/A" || cell == "(null)" ? "" : cell; }

/// From a list such as gres:gpu:a100:2 or cpu=2,gres/gpu=1, as releases differ, to a value of the option.
std::string resources_as(std::string_view option, std::string_view list) {
    Words items;
    for (std::string_view item : split(list, ',')) {
        if (!take_prefix(item, "gres:")) take_prefix(item, "gres/");
        if (item.empty() || (option != "gres" && !take_prefix(item, "gpu"))) continue;
        std::string value(option == "gres" ? item : item.empty() ? "1" : item.substr(1));
        std::ranges::replace(value, '=', ':');
        items.push_back(std::move(value));
    }
    return join(items, ",");
}

JobDetails details_in(const Cells& cells) {
    const auto count = [](std::string_view range) { return count_or_none(take_until(range, '-'), 1 << 15); };
    JobDetails details{.logs = {std::string(stated(cells[1])), std::string(stated(cells[2]))},
                       .excluded = std::string(stated(cells[3])),
                       .eligible = Instant(Seconds(parse_integer(cells[4]).value_or(0)))};
    JobShape& shape = details.shape;
    for (size_t cell = other_detail_fields.size(); const auto& [field, option] : shape_fields) {
        const std::string_view text = stated(cells[cell++]);
        const std::string value = contains(field, "tres") ? resources_as(option, text) : std::string(text);
        if (!value.empty()) shape.options.push_back(fmt::format("--{}={}", option, value));
    }
    // Once it has started, the counts are those that it was given.
    if (cells[5] != "PENDING") return details;
    shape.nodes = count(cells[7]);
    shape.cpus = std::max(count_or_none(cells[6], 1 << 30), shape.nodes * count(cells[8]));
    for (std::string_view item : split(cells[9], ','))
        if (const auto name = take_until(item, '='); name == "gres/gpu" || name.starts_with("gres/gpu:"))
            shape.gpus = std::max(shape.gpus, count(item));
    return details;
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

std::map<std::string, std::string> tasks_past_steps(const Queue& queue) {
    std::map<std::string_view, std::vector<int>> unstarted; // which share their array's raw id
    for (const auto& [id, job] : queue)
        if (const auto task = task_index(id); task && job.raw_id == array_id(id))
            unstarted[job.raw_id].push_back(*task);
    std::map<std::string, std::string> next;
    for (auto& [array, tasks] : unstarted) {
        std::ranges::sort(tasks);
        if (!is_stepped(tasks)) continue;
        const std::string id = id_with_task(std::string(array), tasks.back() + tasks[1] - tasks[0]);
        if (!queue.contains(id)) next[id] = id_with_task(std::string(array), tasks.back());
    }
    return next;
}

std::string details_format() {
    std::vector<const char*> fields(other_detail_fields.begin(), other_detail_fields.end());
    for (const auto& entry : shape_fields) fields.push_back(entry.first);
    return format_of(fields);
}

std::map<std::string, JobDetails> parse_details(std::string_view text) {
    std::map<std::string, JobDetails> details;
    while (const auto cells = take_cells(text))
        if (cells->size() == other_detail_fields.size() + shape_fields.size())
            details[std::string((*cells)[0])] = details_in(*cells);
    return details;
}

} // namespace sfit
