#pragma once

#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "common/state/records.hpp"

#include "tests/unit/catch.hpp"

#include <filesystem>

namespace sfit::test {

inline std::string source_file(const std::string& path) {
    return read_file(path_in(SFIT_SOURCE_FOLDER, path), 1 << 24).value();
}

inline const Model& shipped_model() {
    static const Model model = parse_model(source_file("share/model.json"));
    return model;
}

struct TemporaryFolder {
    // In memory where there is such a place: some tests commit thousands of times.
    const std::string path =
        (std::filesystem::is_directory("/dev/shm") ? "/dev/shm/sfit-" : "/tmp/sfit-") + random_token();

    TemporaryFolder() { make_folder(path); }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
    }
};

/// A user who submits the same job again and again, an hour after the last one ended.
struct RepeatedJob {
    Job job{.identity = {"align", 1, 2, 3},
            .request = {Minutes(600), {8000}},
            .submitted = Instant(std::chrono::days(20000))};
    History history;
    int next_id = 1;
    bool page_cache = false; ///< whether the peaks of the runs from now on may hold it

    /// Under the job's own request unless `granted` is given.
    Run run(Resources used, Ending ending = Ending::completed, std::optional<Resources> granted = {}, int attempt = 1) {
        Run run{.id = std::to_string(attempt > 1 ? next_id - 1 : next_id++),
                .job = job,
                .granted = granted.value_or(job.request),
                .elapsed = used.time,
                .peak = {used.memory, page_cache ? Mebibytes{} : used.memory},
                .started = job.submitted,
                .ended = job.submitted + used.time,
                .ending = ending,
                .attempt = attempt};
        history.add(run);
        job.submitted = run.ended + Minutes(60);
        return run;
    }

    /// Runs of a job with this identity and this request for memory, after which the user's own job is as before.
    void complete_as(const Identity& identity, Mebibytes request, int count, Resources used) {
        const Job own = job;
        job.identity = identity;
        job.request.memory = request;
        complete(count, used);
        job.identity = own.identity;
        job.request = own.request;
    }

    /// A run from a log, as the next of this job.
    void add(Run run) {
        run.id = std::to_string(next_id++);
        run.job = job;
        run.started = job.submitted;
        run.ended = run.started + run.elapsed;
        history.add(run);
        job.submitted = run.ended + Minutes(60);
    }

    void complete(int times, Resources used) {
        for (int i = 0; i < times; ++i) run({used.time + Seconds(7 * (i % 4)), used.memory + Mebibytes{i % 3 * 1.0}});
    }

    Sizing size(Mode mode = Mode::protect, int cuts_in_flight = 0) const {
        return size_job(shipped_model(), history, job, {.mode = mode, .cuts_in_flight = cuts_in_flight});
    }
};

} // namespace sfit::test
