#include "agent/targets/aws/s3.hpp"
#include "agent/targets/http/loose_json.hpp"
#include "agent/targets/target.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <filesystem>

namespace sfit {
namespace {

constexpr const char* own_cancellation = "cancelled by sfit";
constexpr const char* container_script = ".sfit/container";

/// The container's command. $1 is the job's place in S3, and the rest is the command that copies.
constexpr const char* bootstrap = "cd \"$(mktemp -d)\" && place=$1 && shift && \"$@\" --recursive \"$place/in\" . && "
                                  "test -f .sfit/run && . .sfit/container";

/// Runs the launcher and sends the results back. Batch stops a job with TERM, which leaves time for the logs.
std::string container_steps(const JobBundle& bundle) {
    Words filters{"--exclude=*"};
    for (const std::string& pattern : bundle.outputs)
        filters.insert(filters.end(), {"--include=" + pattern, "--include=" + pattern + "/*"});
    return fmt::format(
        "export SLURM_JOB_ID=\"$AWS_BATCH_JOB_ID\" SLURM_CPUS_ON_NODE={cpus}\n"
        "send_logs() {{ \"$@\" --recursive --exclude=run --exclude=script --exclude=container .sfit "
        "\"$place/out/.sfit\"; }}\n"
        "trap 'rm -f .sfit/status; send_logs \"$@\"; exit 143' TERM\n"
        "sh {launcher} >>{output} 2>>{errors} &\n"
        "wait $!\n"
        "code=$?\n"
        "if [ $code = 0 ]; then\n"
        "  \"$@\" --recursive --no-follow-symlinks {filters} '--exclude=.sfit/*' . \"$place/out\" 2>>{errors} || "
        "code=1\n"
        "fi\n"
        "[ ! -f .sfit/status ] || echo $code >.sfit/status\n"
        "send_logs \"$@\" || code=1\n"
        "exit $code\n",
        fmt::arg("cpus", bundle.placement.cpus), fmt::arg("launcher", control::launcher),
        fmt::arg("output", control::output),
        fmt::arg("errors", bundle.separate_errors ? control::errors : control::output),
        fmt::arg("filters", shell_line(filters)));
}

JobState batch_state(const Json& job) {
    const std::string status = text_at(job, "status");
    const std::string reason = text_at(job, "statusReason");
    if (status != "FAILED")
        return status == "SUCCEEDED" ? JobState::completed
               : status == "RUNNING" ? JobState::running
                                     : JobState::pending;
    if (contains(text_at(job, "container/reason"), "OutOfMemory")) return JobState::out_of_memory;
    if (contains(reason, "duration exceeded timeout")) return JobState::timeout;
    if (reason.starts_with("Host EC2") || contains(reason, "Spot Task was interrupted")) return JobState::node_fail;
    return reason == own_cancellation || member(job, "isTerminated") == true || member(job, "isCancelled") == true
               ? JobState::cancelled
               : JobState::failed;
}

Json resources_of(const JobBundle& bundle) {
    const auto need = [](const char* type, double value) {
        return Json{{"type", type}, {"value", fmt::format("{:.0f}", value)}};
    };
    const Placement& placement = bundle.placement;
    Json needs = Json::array(
        {need("VCPU", placement.cpus), need("MEMORY", bundle.memory.size.count * placement.units(bundle.memory.form))});
    if (placement.gpus > 0) needs.push_back(need("GPU", placement.gpus));
    return needs;
}

class BatchTarget final : public RemoteTarget {
public:
    explicit BatchTarget(const TargetConfig& config) : config_(config), batch_(config, "batch"), files_(config) {}

    Site survey() override {
        const Json queues = all_pages("describejobqueues", {{"jobQueues", Json::array({config_.queue})}}, "jobQueues");
        if (queues.empty() || text_at(queues[0], "state") != "ENABLED")
            throw Rejected("the job queue {} is missing or disabled", printable(config_.queue));
        files_.list("sfit-check/");
        return {.cluster = batch_.region()};
    }

    void vet(const JobBundle& bundle) const override {
        constexpr auto expressible =
            std::to_array<std::string_view>({"cpus-per-task", "ntasks", "ntasks-per-node", "nodes", "mincpus", "gpus",
                                             "gpus-per-node", "gpus-per-task", "cpus-per-gpu", "gres"});
        for (const auto& [name, value] : bundle.shape)
            if (!holds(expressible, name) || (name == "gres" && (!value.starts_with("gpu") || contains(value, ","))))
                throw Rejected("--{} has no counterpart in AWS Batch", name);
        if (bundle.placement.nodes > 1) throw Rejected("it runs only jobs of one node");
        if (!bundle.memory.size) throw Rejected("the job states no memory");
        if (image_for(bundle).empty() && config_.job_definition.empty())
            throw Rejected("it needs a container image: `#SFIT image=`, or the target's image");
    }

    void stage(const JobBundle& bundle, const std::string& controls) override {
        const std::string prefix = bundle.token + "/in/";
        const auto sent = files_.list(prefix);
        for (const std::string& file : bundle.files)
            if (!sent.contains(file)) files_.upload(path_in(bundle.directory, file), prefix + file);
        replace_file(path_in(controls, container_script), container_steps(bundle));
        for (const char* file : {control::script, container_script, control::launcher})
            files_.upload(path_in(controls, file), prefix + file);
    }

    std::string submit(const JobBundle& bundle) override {
        std::string definition;
        try {
            definition = definition_for(bundle);
        } catch (const NoAnswer& error) {
            throw NotSent("{}", error.what());
        }
        Words command{"sh", "-c", bootstrap, "sfit", files_.uri(bundle.token), "aws", "--region", files_.region()};
        if (const std::string url = AwsSettings(config_).custom_endpoint("s3"); !url.empty())
            command.insert(command.end(), {"--endpoint-url", url});
        command.insert(command.end(), {"s3", "cp", "--only-show-errors"});
        const Json no_metadata = Json::array({{{"name", "AWS_EC2_METADATA_DISABLED"}, {"value", "true"}}});
        std::string id = text_at(
            call(
                "submitjob",
                {{"jobName", remote_name(bundle.token)},
                 {"jobQueue", config_.queue},
                 {"jobDefinition", definition},
                 {"containerOverrides",
                  {{"command", command}, {"environment", no_metadata}, {"resourceRequirements", resources_of(bundle)}}},
                 {"retryStrategy", {{"attempts", 1}}},
                 {"timeout", {{"attemptDurationSeconds", std::max(bundle.time, Seconds(60)).count()}}}}),
            "jobId");
        if (id.empty()) throw NoAnswer("batch gave no job id");
        return id;
    }

    Words find(const std::string& token, Instant /*since*/) override {
        // With a filter, jobs in every state are listed.
        const Json filter{{"name", "JOB_NAME"}, {"values", Json::array({remote_name(token)})}};
        Words ids;
        for (const Json& job :
             all_pages("listjobs", {{"jobQueue", config_.queue}, {"filters", Json::array({filter})}}, "jobSummaryList"))
            if (text_at(job, "jobName") == remote_name(token)) ids.push_back(text_at(job, "jobId"));
        return ids;
    }

    std::optional<RemoteJob> poll(const std::string& /*token*/, const std::string& id) override {
        const Json jobs = all_pages("describejobs", {{"jobs", Json::array({id})}}, "jobs");
        if (jobs.empty()) return std::nullopt;
        const Json& job = jobs[0];
        RemoteJob remote{.reason =
                             std::string(trim(text_at(job, "statusReason") + " " + text_at(job, "container/reason")))};
        remote.record.state = batch_state(job);
        remote.record.started = Instant(Seconds(number_at(job, "startedAt") / 1000));
        remote.record.ended = Instant(Seconds(number_at(job, "stoppedAt") / 1000));
        return remote;
    }

    void cancel(const std::string& id) override { call("terminatejob", {{"jobId", id}, {"reason", own_cancellation}}); }

    void revoke(const std::string& token) override { files_.remove(token + "/in/" + control::launcher); }

    void fetch(const std::string& token, const Words& outputs, const std::string& folder,
               const std::string& scratch) override {
        const std::string prefix = token + "/out/";
        for (const auto& object : files_.list(prefix)) {
            const std::string& name = object.first;
            const bool wanted =
                folder_of(name) == control::folder ||
                std::ranges::any_of(outputs, [&](const std::string& pattern) { return matches_output(pattern, name); });
            // A key is any text, so it may be no path, or one that leads elsewhere.
            if (!wanted || contains(name, {"\0", 1}) || pattern_within("", name) != name) continue;
            const std::string path = path_in(folder, name);
            if (is_regular_file(path)) continue;
            const std::string draft = path_in(scratch, random_token());
            files_.download(prefix + name, object.second, draft);
            std::filesystem::create_directories(folder_of(path));
            std::filesystem::rename(draft, path);
        }
    }

    void discard(const std::string& token) override { files_.remove_all(token + "/"); }

    std::string address(const std::string& token) const override { return files_.uri(token); }

private:
    Json call(const std::string& action, const Json& body) {
        const HttpRequest request{"POST", "/v1/" + action, {}, {{"content-type", "application/json"}}, json_text(body)};
        Json answer = parse_loosely(batch_.send(request).body);
        if (!answer.is_object()) throw NoAnswer("batch did not answer with JSON");
        return answer;
    }

    /// A page may be empty and yet not be the last.
    Json all_pages(const std::string& action, Json body, const char* list) {
        Json items = Json::array();
        do {
            const Json page = call(action, body);
            for (const Json& item : member(page, list)) items.push_back(item);
            body["nextToken"] = text_at(page, "nextToken");
        } while (!text_at(body, "nextToken").empty());
        return items;
    }

    const std::string& image_for(const JobBundle& bundle) const {
        return bundle.image.empty() ? config_.image : bundle.image;
    }

    /// One definition serves all jobs with the same image and role.
    std::string definition_for(const JobBundle& bundle) {
        const std::string& image = image_for(bundle);
        if (image.empty()) return config_.job_definition;
        std::string name = "sfit-" + sha256_hex(image + "\n" + config_.job_role).substr(0, 16);
        if (!all_pages("describejobdefinitions", {{"jobDefinitionName", name}, {"status", "ACTIVE"}}, "jobDefinitions")
                 .empty())
            return name;
        Json container{{"image", image}, {"resourceRequirements", resources_of({.memory = {.size = {512}}})}};
        if (!config_.job_role.empty()) container["jobRoleArn"] = config_.job_role;
        call("registerjobdefinition",
             {{"jobDefinitionName", name}, {"type", "container"}, {"containerProperties", container}});
        return name;
    }

    TargetConfig config_;
    AwsClient batch_;
    S3Folder files_;
};

} // namespace

std::unique_ptr<Target> make_batch_target(const TargetConfig& config) { return std::make_unique<BatchTarget>(config); }

} // namespace sfit
