#include "agent/commands/commands.hpp"
#include "agent/learning/data_files.hpp"
#include "agent/learning/log_state.hpp"
#include "agent/output/console.hpp"
#include "agent/slurm/job_files.hpp"
#include "agent/status/views.hpp"
#include "agent/words/endings.hpp"
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace sfit {
namespace {

/// A file's end is found at once, however long it is. A pipe has to be read through.
std::string tail_of(const std::string& path, const std::string& name) {
    constexpr size_t longest_stream = 256 << 20;
    const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) throw Error("cannot read {}: {}", name, last_error());
    if (modified_at(path + "/.")) throw Error("{} is a folder, and no log", name);
    lseek(file.get(), -log_tail_size, SEEK_END);
    std::string tail;
    size_t total = 0;
    for (std::string more; !(more = read_up_to(file.get(), log_tail_size)).empty();) {
        if ((total += more.size()) > longest_stream)
            throw Error("{} goes on for more than 256 MiB; give the file itself, or the output of `tail`", name);
        tail += more;
        tail.erase(0, tail.size() - std::min<size_t>(tail.size(), log_tail_size));
    }
    return tail;
}

} // namespace

int why_log_command(const WhyOptions& options) {
    const std::string path = options.log.value_or("-");
    if (options.ran > 0) {
        JobRecord attempt;
        attempt.state = JobState::timeout;
        attempt.started = Instant(Seconds(options.started));
        attempt.limits.time = attempt.elapsed = Seconds(options.ran);
        fmt::print("{}\n", liveness_of(attempt, {path}, LogReader()).need.count());
        return 0;
    }
    const std::string name = path == "-" ? "the input" : printable(path);
    const std::string tail = tail_of(path, name);
    if (!is_text(tail)) throw Error("{} is not text; if it is compressed, try `zcat -f FILE | sfit why --log -`", name);
    const LogReader reader = load_signatures();
    const LogReading reading = reader.read({tail});
    const Diagnosis diagnosis = diagnose_log(reading);
    const bool is_known = diagnosis.cause != Cause::unknown;
    const auto count = counter_reader().read(tail, false);
    if (options.json) {
        print_json({{"outcome", is_known ? Json(describe(diagnosis)) : Json()},
                    {"cause", cause_json(diagnosis)},
                    {"advice", advice_on(diagnosis).empty() ? Json() : Json(advice_on(diagnosis))},
                    {"evidence", evidence_of(diagnosis)},
                    {"next", nullptr},
                    {"progress", count ? progress_json(count->done, count->left) : Json()}});
        return 0;
    }
    print_wrapped(is_known                ? fmt::format("The job {}.", describe(diagnosis))
                  : reading.lines.empty() ? "The log is empty, so the cause is not known."
                                          : "The cause is not known: the log does not end in an error that sfit knows.",
                  0, is_known ? Tone::bad : Tone::plain);
    if (const std::string advice = advice_on(diagnosis); !advice.empty()) print_wrapped(as_sentence(advice));
    if (count && diagnosis.cause == Cause::time)
        print_wrapped(fmt::format(
            "It had reached {}{}.", count->words,
            count->left ? fmt::format(", with about {} of that count left", format_rough(*count->left)) : ""));
    if (reading.script_line > 0 && !reading.stop)
        print_wrapped(fmt::format("It failed in its script's line {}.", reading.script_line));
    print_log_lines(diagnosis);
    return 0;
}

} // namespace sfit
