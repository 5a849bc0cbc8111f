#include "agent/accounting/saved_log.hpp"

#include "common/os/error.hpp"

#include <nlohmann/json.hpp>

namespace sfit {
namespace {

using Node = nlohmann::json;

/// Null where the path leads nowhere.
const Node& member(const Node& start, std::initializer_list<const char*> path) {
    static const Node none;
    const Node* node = &start;
    for (const char* key : path) {
        const auto found = node->find(key);
        if (found == node->end()) return none;
        node = &*found;
    }
    return *node;
}

/// From 23.02 on, many numbers are objects that say whether they are set. Before that, the largest values stood for
/// "none" and "unlimited".
std::optional<double> amount_in(const Node& node) {
    if (node.is_object())
        return member(node, {"set"}) == true && member(node, {"infinite"}) != true ? amount_in(member(node, {"number"}))
                                                                                   : std::nullopt;
    if (!node.is_number()) return std::nullopt;
    const auto amount = node.get<double>();
    return amount < 0 || amount > 1e18 || amount == 0xffffffff || amount == 0xfffffffe ? std::nullopt
                                                                                       : std::optional(amount);
}

std::int64_t whole_in(const Node& node) {
    return static_cast<std::int64_t>(std::min(amount_in(node).value_or(0), 1e11));
}
int count_in(const Node& node) { return static_cast<int>(std::min<std::int64_t>(whole_in(node), 1 << 30)); }

/// From 23.11 on, a state is a list that starts with the state proper.
std::string text_in(const Node& node) {
    return node.is_array() && !node.empty() && node[0].is_string() ? node[0].get<std::string>()
           : node.is_string()                                      ? node.get<std::string>()
                                                                   : "";
}

std::optional<double> tres_in(const Node& list, std::string_view type, std::string_view name = "") {
    for (const Node& item : list)
        if (text_in(member(item, {"type"})) == type && text_in(member(item, {"name"})) == name)
            return amount_in(member(item, {"count"}));
    return std::nullopt;
}

Mebibytes bytes_as_size(std::optional<double> bytes) { return {bytes.value_or(0) / (1 << 20)}; }

void read_json_row(const Node& node, const Node& state, Row& row) {
    if (text_in(state).empty()) throw Error("it has no state");
    row.state = job_state_named(text_in(state));
    const std::string killer = text_in(member(node, {"kill_request_user"}));
    row.by_order = !killer.empty();
    row.by_user = row.by_order && killer != "root";
    const Node& exit = member(node, {"exit_code"});
    row.signal =
        std::max(count_in(member(exit, {"signal", "id"})), count_in(member(exit, {"signal", "signal_id"}))) & 0x7f;
    row.exit_code = row.signal == 0 ? count_in(member(exit, {"return_code"})) & 0xff : 0;
    row.started = Instant(Seconds(whole_in(member(node, {"time", "start"}))));
    row.ended = Instant(Seconds(whole_in(member(node, {"time", "end"}))));
    row.elapsed = Seconds(whole_in(member(node, {"time", "elapsed"})));
    const Node& allocated = member(node, {"tres", "allocated"});
    const auto count = [&](std::string_view type, std::string_view name = "") {
        return static_cast<int>(std::min(tres_in(allocated, type, name).value_or(0), 1e9));
    };
    row.cpus = std::max(1, count("cpu"));
    row.nodes = std::max(1, count("node"));
    row.gpus = count("gres", "gpu");
    row.allocated_memory = {tres_in(allocated, "mem").value_or(0)};
}

/// Its id is a name, a number, an object with either, or the job's id before either.
StepRecord json_step(const Node& node) {
    StepRecord step;
    read_json_row(node, member(node, {"state"}), step);
    const Node& whole = member(node, {"step", "id"});
    const Node& id = whole.is_object() ? member(whole, {"step_id"}) : whole;
    step.name = id.is_number() ? id.dump() : text_in(id);
    step.name.erase(0, step.name.rfind('.') + 1);
    step.tasks = step.is_script() ? 1 : count_in(member(node, {"tasks", "count"}));
    // What sacct's text calls TRESUsageIn is "requested" here.
    const Node& total = member(node, {"tres", "requested", "total"});
    step.largest_task = bytes_as_size(tres_in(member(node, {"tres", "requested", "max"}), "mem"));
    step.all_tasks = bytes_as_size(tres_in(total, "mem"));
    if (const auto milliseconds = tres_in(total, "cpu"))
        step.sampled_cpu_time = Seconds(static_cast<std::int64_t>(std::min(*milliseconds / 1000, 1e11)));
    step.gpu_percent = tres_in(total, "gres", "gpuutil");
    step.gpu_memory = bytes_as_size(tres_in(total, "gres", "gpumem"));
    return step;
}

std::string json_job_id(const Node& node, const std::string& raw_id) {
    const std::int64_t array = whole_in(member(node, {"array", "job_id"}));
    const std::int64_t leader = whole_in(member(node, {"het", "job_id"}));
    const Node& task = member(node, {"array", "task_id"});
    if (array > 0 && amount_in(task)) return fmt::format("{}_{}", array, whole_in(task));
    if (array > 0) return fmt::format("{}_[{}]", array, text_in(member(node, {"array", "task"})));
    return leader > 0 ? fmt::format("{}+{}", leader, whole_in(member(node, {"het", "job_offset"}))) : raw_id;
}

JobRecord json_job(const Node& node) {
    JobRecord job;
    if (whole_in(member(node, {"job_id"})) == 0) throw Error("it has no job_id");
    if (!member(node, {"time"}).is_object()) throw Error("it has no times, as in squeue's JSON; save sacct's");
    read_json_row(node, member(node, {"state", "current"}), job);
    job.raw_id = std::to_string(whole_in(member(node, {"job_id"})));
    job.id = json_job_id(node, job.raw_id);
    job.user = text_in(member(node, {"user"}));
    job.name = text_in(member(node, {"name"}));
    job.partition = text_in(member(node, {"partition"}));
    job.got_no_node = text_in(member(node, {"nodes"})) == "None assigned";
    job.account = text_in(member(node, {"account"}));
    const std::string command = text_in(member(node, {"submit_line"}));
    job.comment = text_in(member(node, {"comment", "job"}));
    job.mark = change_mark_in(command + job.comment);
    if (job.comment.empty()) job.comment = command;
    job.submitted = Instant(Seconds(whole_in(member(node, {"time", "submission"}))));
    const Node& requested = member(node, {"tres", "requested"});
    job.requested_cpus = count_in(member(node, {"required", "CPUs"}));
    job.requested_nodes = static_cast<int>(std::min(tres_in(requested, "node").value_or(0), 1e9));
    job.limits = {Minutes(count_in(member(node, {"time", "limit"}))), {tres_in(requested, "mem").value_or(0)}};
    job.placeholder = job.name == "allocation" && job.limits.time == Seconds(0) && requested.empty();
    double cpu_seconds = 0;
    for (const Node& step : member(node, {"steps"})) {
        job.steps.push_back(json_step(step));
        cpu_seconds += static_cast<double>(whole_in(member(step, {"time", "total", "seconds"}))) +
                       static_cast<double>(whole_in(member(step, {"time", "total", "microseconds"}))) / 1e6;
    }
    job.cpu_time = Seconds(static_cast<std::int64_t>(cpu_seconds));
    return job;
}

} // namespace

SkippedRows read_sacct_json(std::istream& input, const std::function<void(JobRecord&&)>& sink) {
    constexpr int deepest = 32;
    SkippedRows skipped_rows;
    std::int64_t count = 0;
    bool in_jobs = false;
    bool has_jobs = false;
    const auto take = [&](int depth, Node::parse_event_t event, Node& node) {
        if (depth > deepest) throw Error("its JSON is nested more than {} deep", deepest);
        if (depth == 1 && event == Node::parse_event_t::key) has_jobs |= in_jobs = node == "jobs";
        if (!in_jobs || depth != 2 || event != Node::parse_event_t::object_end) return true;
        std::optional<JobRecord> job;
        try {
            ++count;
            job = json_job(node);
        } catch (const Error& error) {
            skipped_rows.skip(fmt::format(" entry {} of its jobs: {}", count, error.what()));
        }
        if (job && job->state != JobState::revoked) sink(std::move(*job));
        return false;
    };
    try {
        // Node::parse() would refuse the next dump.
        while ((input >> std::ws).peek() != std::istream::traits_type::eof()) {
            Node rest;
            nlohmann::detail::parser<Node, nlohmann::detail::input_stream_adapter>(
                nlohmann::detail::input_stream_adapter(input), take)
                .parse(false, rest);
        }
    } catch (const Node::exception& error) {
        throw Error("its JSON is damaged or cut short, after {}: {}", counted(count, "job"),
                    printable(std::string_view(error.what()).substr(0, 200)));
    }
    if (!has_jobs) throw Error("it is JSON, but has no list of jobs as `sacct --json` prints it");
    return skipped_rows;
}

} // namespace sfit
