#include "common/accounting/sacct_reader.hpp"

#include "common/os/error.hpp"
#include "common/os/programs.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace sfit {
namespace {

constexpr std::string_view no_nodes = "None assig"; ///< "None assigned", which a narrow column cuts short

constexpr Mebibytes one_byte{1.0 / (1 << 20)};

[[noreturn]] void bad_cell(const SacctTable& table, Column column, std::string_view expected) {
    throw Error("column {}: \"{}\" is not {}", name_of(column), printable(table.cell(column).substr(0, 40)), expected);
}

/// Without --noconvert, sacct prints 2048 as 2K.
std::int64_t count_of(const SacctTable& table, Column column, std::int64_t otherwise) {
    if (table.cell(column).empty()) return otherwise;
    const auto count = parse_size(table.cell(column), one_byte);
    if (!count || *count / one_byte > 2e9) bad_cell(table, column, "a whole number");
    return static_cast<std::int64_t>(*count / one_byte);
}

int positive_count(const SacctTable& table, Column column) {
    return std::max(1, static_cast<int>(count_of(table, column, 1)));
}

Seconds duration_of(const SacctTable& table, Column column) {
    std::string_view text = table.cell(column);
    if (text.empty() || text.starts_with("Partition") || text == "INVALID" || text == "UNLIMITED") return Seconds(0);
    if (column == Column::elapsed_raw) return Seconds(count_of(table, column, 0));
    if (column == Column::time_limit_raw) return Minutes(count_of(table, column, 0));
    // pandas writes 1 days 02:30:00.
    const auto days = contains(text, " day") ? parse_integer(take_until(text, ' ')) : 0;
    if (text.starts_with("day")) take_until(text, ' ');
    if (text.empty()) text = "0:00";
    // A bare number could be minutes, seconds, or a spreadsheet's fraction of a day.
    const auto duration = contains(text, ":") ? parse_duration(text.substr(0, text.find('.'))) : std::nullopt;
    if (!duration || !days || *days < 0 || *days > 100'000) bad_cell(table, column, "a duration such as 1-02:30:00");
    return *duration + std::chrono::days(*days);
}

Mebibytes size_of(const SacctTable& table, Column column, std::string_view text, Mebibytes bare_unit) {
    if (text.empty() || text.ends_with('?')) return {};
    const auto size = parse_size(text, bare_unit);
    if (!size) bad_cell(table, column, "a size such as 1.50G");
    return *size;
}

Mebibytes tres_memory(const SacctTable& table, Column column, Mebibytes bare_unit) {
    return size_of(table, column, tres_value(table.cell(column), "mem"), bare_unit);
}

/// Up to 20.11, ReqMem is per node (4Gn) or per CPU (500Mc); since then it is the job's total.
Mebibytes requested_memory(const SacctTable& table, const JobRecord& job) {
    if (!table.has(Column::requested_memory))
        return tres_memory(table, table.has(Column::requested_tres) ? Column::requested_tres : Column::allocated_tres,
                           {1});
    std::string_view text = table.cell(Column::requested_memory);
    int units = 1;
    if (text.ends_with('n')) units = job.requested_nodes > 0 ? job.requested_nodes : job.nodes;
    if (text.ends_with('c')) units = job.requested_cpus > 0 ? job.requested_cpus : job.cpus;
    if (text.ends_with('n') || text.ends_with('c')) text.remove_suffix(1);
    return size_of(table, Column::requested_memory, text, {1}) * units;
}

void read_gpus(const SacctTable& table, Row& row) {
    for (const Column column : {Column::requested_tres, Column::allocated_tres})
        if (const std::string_view list = table.cell(column); contains(list, "gres/gpu="))
            row.gpus = count_or_none(tres_value(list, "gres/gpu"));
    for (const Column column : {Column::mean_usage, Column::largest_usage, Column::usage}) {
        const std::string_view list = table.cell(column);
        if (!contains(list, "gres/gpu")) continue;
        if (const auto percent = parse_size(tres_value(list, "gres/gpuutil"), one_byte))
            row.gpu_percent = *percent / one_byte;
        row.gpu_memory = parse_size(tres_value(list, "gres/gpumem"), one_byte).value_or(row.gpu_memory);
    }
}

void read_state(const SacctTable& table, Row& row) {
    std::string_view text = table.cell(Column::state);
    row.by_order = contains(text, " by ") || text == "CANCELLED+";
    row.by_user = contains(text, " by ") && !text.ends_with(" by 0") && !text.ends_with('+');
    std::string name(take_until(text, ' '));
    for (char& c : name)
        if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
    if (name.ends_with('+')) name.pop_back(); // cut to the column's width
    row.state = name.starts_with("OUT_OF_M") ? JobState::out_of_memory : job_state_named(name);
    if (!std::ranges::all_of(name, [](char c) { return is_letter(c) || c == '_'; }))
        bad_cell(table, Column::state, "a job state");

    std::string_view exit = table.cell(Column::exit_code);
    row.exit_code = static_cast<int>(parse_integer(take_until(exit, ':')).value_or(0) & 0xff);
    row.signal = static_cast<int>(parse_integer(take_until(exit, ':')).value_or(0) & 0xff);
}

} // namespace

Words sacct_command(const Words& selection, std::string_view also) {
    Words command{"sacct",
                  "--duplicates",
                  "--parsable2",
                  "--noconvert",
                  fmt::format("--delimiter={}", field_end),
                  fmt::format("--format={}{}{}", also, also.empty() ? "" : ",", sacct_fields)};
    command.insert(command.end(), selection.begin(), selection.end());
    return command;
}

std::string good_sacct_command() { return fmt::format("sacct -D -P --noconvert -S now-7days -o {}", sacct_fields); }

std::string_view tres_value(std::string_view list, std::string_view name) {
    while (!list.empty()) {
        std::string_view item = take_until(list, ',');
        if (take_until(item, '=') == name) return item;
    }
    return {};
}

int count_or_none(std::string_view text, int most) {
    return static_cast<int>(std::clamp<std::int64_t>(parse_integer(text).value_or(0), 0, most));
}

void SacctReader::start_table(SacctTable table) {
    const auto lacks = [&](std::initializer_list<Column> any) {
        return std::ranges::none_of(any, [&](Column c) { return table.has(c); });
    };
    if (lacks({Column::elapsed, Column::elapsed_raw}) && (lacks({Column::start}) || lacks({Column::end})))
        throw Error("line {}: the header has no Elapsed column. This writes a good file:\n  {}", line_,
                    good_sacct_command());
    skipped_rows_.missing_columns.clear();
    for (const auto& any : std::initializer_list<std::initializer_list<Column>>{
             {Column::state},
             {Column::name},
             {Column::submit},
             {Column::time_limit, Column::time_limit_raw},
             {Column::requested_memory, Column::requested_tres, Column::allocated_tres},
             {Column::max_rss},
             {Column::cpus, Column::requested_cpus}})
        if (lacks(any)) skipped_rows_.missing_columns.emplace_back(name_of(*any.begin()));
    abandon_partial_row();
    flush();
    table_ = std::move(table);
}

void SacctReader::feed(std::string_view line) {
    ++line_;
    // Dumps that were joined have a header each.
    if (!table_ || line.empty() || !is_digit(line[0]))
        if (auto table = SacctTable::from_header(line)) return start_table(std::move(*table));
    if (!table_ || (!partial_row_.empty() && continue_partial_row(line))) return;

    const Fit fit = table_->split_row(line);
    if (fit == Fit::not_a_row) return;
    // The last column's text may go on after a line break.
    if (const auto last = fit != Fit::whole && !table_->has_job_id() ? table_->last_free_column() : std::nullopt;
        last && job_ && (last != Column::name || table_->is_verbatim())) {
        if (last == Column::name && ends_with_job_) (job_->name += '\n') += line;
        return;
    }
    if (fit != Fit::too_short) return take_row(fit, line_);
    partial_row_ = line;
    partial_line_ = line_;
    if (!table_->ends_in_free_text()) abandon_partial_row();
}

/// Returns false, having given up on the partial row, if the line is a row of its own.
bool SacctReader::continue_partial_row(std::string_view line) {
    constexpr size_t longest_row = 256 << 10;
    if ((table_->split_row(line) == Fit::whole && table_->has_job_id()) || partial_row_.size() > longest_row) {
        abandon_partial_row();
        return false;
    }
    (partial_row_ += '\n') += line;
    if (const Fit fit = table_->split_row(partial_row_); fit != Fit::too_short) {
        take_row(fit, partial_line_);
        partial_row_.clear();
    }
    return true;
}

void SacctReader::take_row(Fit fit, std::int64_t line) {
    if (fit == Fit::whole) return read_row(line);
    // It may have been a step of the job before it, or a job whose steps follow.
    if (table_->has_job_id()) {
        const std::string_view id = table_->cell(table_->id_column());
        skipped_job_ = id.substr(0, id.find('.'));
        contains(id, ".") && job_ && job_->id == skipped_job_ ? job_.reset() : flush();
    }
    skipped_rows_.skip(
        line, fit == Fit::ambiguous
                  ? "its free text holds the delimiter, and could be divided among the columns in two ways; "
                    "save the log with another --delimiter"
                  : fmt::format(fmt::runtime(fit == Fit::too_short ? "the row has fewer than the header's {} columns"
                                                                   : "the row does not fit the header's {} columns"),
                                table_->width()));
}

void SacctReader::abandon_partial_row() {
    if (!partial_row_.empty()) take_row(table_->split_row(partial_row_, true), partial_line_);
    partial_row_.clear();
}

Instant SacctReader::instant(Column column) {
    const auto instant = timestamps_.read(table_->cell(column));
    if (!instant) bad_cell(*table_, column, "a time such as 2026-01-31T14:05:09");
    return *instant;
}

void SacctReader::read_common(Row& row) {
    const SacctTable& table = *table_;
    read_state(table, row);
    row.started = instant(Column::start);
    row.ended = instant(Column::end);
    if (table.has(Column::elapsed) || table.has(Column::elapsed_raw))
        row.elapsed = duration_of(table, table.has(Column::elapsed_raw) ? Column::elapsed_raw : Column::elapsed);
    else if (row.started != Instant{})
        row.elapsed = std::max(Seconds(0), row.ended - row.started);
    row.nodes = positive_count(table, Column::nodes);
    row.tasks = positive_count(table, Column::tasks);
    row.cpus = positive_count(table, table.cell(Column::cpus).empty() ? Column::requested_cpus : Column::cpus);
    row.largest_task = size_of(table, Column::max_rss, table.cell(Column::max_rss), one_byte);
    row.all_tasks = tres_memory(table, Column::usage, one_byte);
    row.allocated_memory = tres_memory(table, Column::allocated_tres, {1});
    if (const auto cpu = tres_value(table.cell(Column::usage), "cpu"); contains(cpu, ":"))
        row.sampled_cpu_time = parse_duration(cpu.substr(0, cpu.find('.')));
    read_gpus(table, row);
    if (const auto nodes = table.cell(Column::node_list); !nodes.starts_with(no_nodes)) row.node_list = nodes;
}

JobRecord SacctReader::read_job(std::string_view id) {
    const SacctTable& table = *table_;
    JobRecord job;
    read_common(job);
    // Taken as one CPU, a limit per CPU would come out too low.
    if (table.has(Column::cpus) && table.cell(Column::cpus).empty() && table.cell(Column::requested_cpus).empty())
        bad_cell(table, Column::cpus, "a whole number");
    job.id = id;
    job.raw_id = table.has(Column::raw_id) ? table.cell(Column::raw_id) : id;
    job.user = table.cell(Column::user);
    job.name = table.cell(Column::name);
    job.partition = table.cell(Column::partition);
    job.account = table.cell(Column::account);
    job.comment = table.cell(table.cell(Column::comment).empty() ? Column::submit_line : Column::comment);
    job.mark = change_mark_in(job.comment);
    job.submitted = instant(Column::submit);
    if (!table.has(Column::start)) job.started = job.ended != Instant{} ? job.ended - job.elapsed : job.submitted;
    if (!table.has(Column::submit)) job.submitted = job.started;
    job.requested_cpus = static_cast<int>(count_of(table, Column::requested_cpus, 0));
    job.requested_nodes = static_cast<int>(count_of(table, Column::requested_nodes, 0));
    job.limits = {duration_of(table, table.has(Column::time_limit) ? Column::time_limit : Column::time_limit_raw),
                  requested_memory(table, job)};
    job.memory_per_cpu = table.cell(Column::requested_memory).ends_with('c');
    job.got_no_node = table.cell(Column::node_list).starts_with(no_nodes);
    job.sluid = table.cell(Column::sluid);
    job.cpu_time = duration_of(table, Column::total_cpu);
    job.placeholder =
        job.name == "allocation" && table.has(Column::time_limit) && table.cell(Column::time_limit).empty();
    return job;
}

void SacctReader::read_step(const std::string& job_id, std::string_view name, std::int64_t line) {
    const bool follows = job_ && job_->id == job_id;
    if (!follows && job_id == skipped_job_) return;
    StepRecord step;
    try {
        read_common(step);
    } catch (const Error&) {
        // Without this step the job's peak could be too low, and a cut made from it would kill.
        if (follows) skipped_job_ = std::exchange(job_, std::nullopt)->id;
        if (!follows && strays_ != nullptr) strays_->add(job_id, line, std::nullopt);
        throw;
    }
    step.name = name.starts_with('b') ? "batch" : name.starts_with('e') ? "extern" : name;
    // A script is one task, and so is a step with one CPU.
    if (table_->cell(Column::tasks).empty() && !step.is_script() && table_->cell(Column::cpus) != "1") step.tasks = 0;
    skipped_rows_.steps_without_tasks += step.tasks == 0 && step.largest_task && !step.all_tasks ? 1 : 0;
    if (follows && (strays_ == nullptr ||
                    (may_be_step_of(*job_, step) && (step.name != "batch" || job_->batch_step() == nullptr))))
        job_->steps.push_back(std::move(step));
    else if (strays_ != nullptr)
        strays_->add(job_id, line, std::move(step));
    else
        throw Error("step {}.{} does not follow its job's row", job_id, printable(name));
}

void SacctReader::read_row(std::int64_t line) {
    const std::string_view whole_id = table_->cell(table_->id_column());
    std::string_view step_name = whole_id;
    const std::string id(take_until(step_name, '.'));
    // A table that took the ids for numbers writes job 6 as 6.0. Only a job has a time limit.
    const bool has_limit = !table_->cell(Column::time_limit).empty() || !table_->cell(Column::time_limit_raw).empty();
    ends_with_job_ = id.size() == whole_id.size() || (step_name == "0" && has_limit && !table_->is_verbatim());
    if (ends_with_job_) flush();
    try {
        if (!is_row_id(id) || id.ends_with('+'))
            bad_cell(*table_, table_->id_column(),
                     id.ends_with('+') ? "whole; save the log with sacct -P" : "a job id");
        if (!ends_with_job_) return read_step(id, step_name, line);
        skipped_job_ = id;
        job_ = read_job(id);
        skipped_job_.clear();
    } catch (const Error& error) {
        skipped_rows_.skip(line, error.what());
    }
}

void SacctReader::flush() {
    if (job_ && job_->state != JobState::revoked && (strays_ == nullptr || strays_->attach(*job_, skipped_rows_)))
        sink_(std::move(*job_));
    job_.reset();
}

SkippedRows SacctReader::finish() {
    abandon_partial_row();
    flush();
    if (strays_ != nullptr) strays_->count_the_rest(skipped_rows_);
    return skipped_rows_;
}

std::vector<JobRecord> read_sacct_text(std::string_view text) {
    std::vector<JobRecord> records;
    SacctReader reader([&](JobRecord&& record) { records.push_back(std::move(record)); });
    while (!text.empty()) reader.feed(take_until(text, '\n'));
    reader.finish();
    return records;
}

std::vector<JobRecord> ask_about_jobs(const Words& job_ids, Seconds timeout) {
    const CommandResult result =
        run_slurm(sacct_command({fmt::format("--user={}", getuid()), "--jobs=" + join(job_ids, ",")}), timeout);
    if (!result.succeeded()) throw NoAnswer("sacct failed: {}", result.complaint());
    std::vector<JobRecord> records = read_sacct_text(result.output);
    std::ranges::stable_sort(records, {}, &JobRecord::submitted);
    return records;
}

} // namespace sfit
