#include "common/state/records.hpp"

#include "common/state/json_fields.hpp"
#include "common/state/spool.hpp"
#include "policy/progress/look.hpp"

namespace sfit {

// clang-format off
void fields(MigrationSettings& x, auto&& f) {
    f("allowed", x.allowed); f("inputs", x.inputs); f("outputs", x.outputs); f("variables", x.variables);
    f("image", x.image); f("deadline", x.deadline); f("wait_price", x.wait_price);
}
void fields(ScriptHints& x, auto&& f) {
    f("warning_signal", x.warning_signal); f("warning_time", x.warning_time); f("limits_steps", x.limits_steps);
    f("sizes_by_memory", x.sizes_by_memory); f("resumes", x.resumes); f("retry_on", x.retry_on);
    f("uses_gpus", x.uses_gpus); f("heap_follows_memory", x.heap_follows_memory); f("fixed_heap", x.fixed_heap);
    f("warns_script", x.warns_script); f("misses_warning", x.misses_warning); f("guarded", x.guarded);
}
void fields(ResumeSettings& x, auto&& f) { f("progress", x.progress); f("total_time", x.total_time); f("done", x.done); }
void fields(WorkKey& x, auto&& f) {
    f("command", x.command); f("script", x.script); f("environment", x.environment); f("reads", x.reads_variables);
}
void fields(SbatchCall& x, auto&& f) { f("arguments", x.arguments); f("directory", x.directory); f("script", x.script); }
void fields(NodeChoice& x, auto&& f) {
    f("excluded", x.excluded); f("required", x.required); f("constraint", x.constraint); f("gres", x.gres);
}
void fields(Stake& x, auto&& f) { f("core_seconds", x.core_seconds); f("shown", x.shown); }
void fields(PartitionSettings& x, auto&& f) { f("name", x.name); f("caps", x.caps); }
void fields(Obstacle& x, auto&& f) { f("obstacle_kind", x.kind); f("detail", x.detail); }
void fields(SubmissionRecord& x, auto&& f) {
    f("token", x.token); f("job_id", x.job_id); f("aside_reason", x.aside_reason); f("job", x.job);
    f("granted", x.granted); f("placement", x.placement); f("memory_form", x.memory_form);
    f("fixed", x.fixed); f("cut", x.cut); f("explanation", x.explanation); f("array", x.array);
    f("dependency", x.dependency); f("if_doomed", x.if_never_satisfied); f("watched", x.watched);
    f("caps", x.caps); f("directory", x.directory); f("output_pattern", x.output_pattern);
    f("error_pattern", x.error_pattern); f("appends_to_log", x.appends_to_log);
    f("scales_with_cpus", x.scales_with_cpus); f("travel", x.migration); f("expedited", x.expedited);
    f("hints", x.hints); f("directory_unseen", x.directory_unseen);
    f("work", x.work); f("repeats_retry", x.repeats_retry);
    f("family", x.family); f("never_raised", x.never_raised);
    f("opted_in", x.opted_in); f("obstacles", x.obstacles); f("time_min", x.time_min);
    f("call", x.call); f("resume", x.resume); f("node_choice", x.node_choice); f("gpu", x.gpu);
    f("gpu_key", x.gpu_key); f("rule", x.rule);
    f("marks_changes", x.marks_changes); f("measured", x.measured); f("saved", x.saved);
    f("lacks_dependency", x.lacks_dependency); f("held_by_owner", x.held_by_owner); f("stake", x.stake);
    f("partition_settings", x.partition_settings);
    f("stop_after", x.stop_after); f("only_stops", x.only_stops); f("stall", x.stall); f("task_limits", x.task_limits);
}
void fields(Count& x, auto&& f) {
    f("words", x.words); f("key", x.key); f("done", x.done); f("step", x.step); f("first", x.first);
    f("is_stage", x.is_stage); f("follows_other", x.follows_other); f("is_last", x.is_last); f("left", x.left); f("ran", x.ran);
}
void fields(Mark& x, auto&& f) { f("done", x.done); f("at", x.at); }
void fields(Sampled& x, auto&& f) { f("cpu_time", x.cpu_time); f("bytes", x.bytes); f("memory", x.memory); }
void fields(Look& x, auto&& f) {
    f("id", x.id); f("started", x.started); f("taken", x.taken); f("size", x.size); f("grew", x.grew); f("growths", x.growths);
    f("habit", x.habit); f("ends_in_error", x.ends_in_error); f("count", x.count); f("latest", x.latest);
    f("older", x.older); f("newer", x.newer); f("usage", x.usage); f("sampled", x.sampled);
    f("still_for", x.still_for); f("quiet_for", x.quiet_for);
}
void fields(RetryUnderWay& x, auto&& f) {
    f("job_id", x.job_id); f("work", x.work); f("log", x.log); f("started", x.started); f("tasks", x.tasks);
}
void fields(SavedJob& x, auto&& f) {
    f("sbatch", x.sbatch); f("options", x.options); f("script", x.script); f("script_arguments", x.script_arguments);
    f("directory", x.directory); f("environment", x.environment); f("umask", x.umask);
    f("withheld", x.withheld); f("probe", x.probe); f("script_path", x.script_path); f("guard", x.guard);
    f("shared", x.shared);
}
// clang-format on

namespace {

constexpr int model_format = 2;

/// Format 1 knew fewer of the summary's features, which come last. Weights of zero leave its forecasts as they were.
void widen_inputs(Network& network) {
    constexpr int added = 11;
    if (network.layers.empty()) return;
    Layer& first = network.layers.front();
    if (first.inputs < 0 || first.inputs > pair_features) return;
    first.inputs += added;
    first.weights.resize(first.weights.size() + added * first.biases.size());
}

} // namespace

template <typename Record> std::string encode(const Record& record) { return to_cbor(record); }
template std::string encode(const SubmissionRecord&);
template std::string encode(const SavedJob&);
template std::string encode(const Site&);
template std::string encode(const GpuMove&);
template std::string encode(const std::vector<Look>&);
template std::string encode(const std::vector<RetryUnderWay>&);

template <typename Record> Record decode(std::string_view bytes) { return from_cbor<Record>(bytes); }
template SubmissionRecord decode(std::string_view);
template SavedJob decode(std::string_view);
template Site decode(std::string_view);
template GpuMove decode(std::string_view);
template std::vector<Look> decode(std::string_view);
template std::vector<RetryUnderWay> decode(std::string_view);

std::string model_text(const Model& model) {
    nlohmann::json json = json_of(model);
    json["format"] = model_format;
    return json.dump() + "\n";
}

Model parse_model(std::string_view text) {
    Model model;
    try {
        const auto json = nlohmann::json::parse(text);
        const auto& format = json.at("format");
        if (format != 1 && format != model_format) throw Error("it is in a format that this release does not know");
        load_json(json, model);
        if (format == 1) {
            widen_inputs(model.pair);
            widen_inputs(model.prior);
        }
    } catch (const nlohmann::json::exception& error) {
        throw Error("it is not a model: {}", printable(error.what()));
    }
    if (!model.is_valid()) throw Error("its networks have the wrong shape");
    return model;
}

} // namespace sfit
