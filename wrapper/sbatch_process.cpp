#include "wrapper/sbatch_process.hpp"

#include "common/os/files.hpp"
#include "common/os/slurm_command.hpp"
#include "common/os/system.hpp"
#include "policy/slurm/sbatch_reply.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

namespace sfit {
namespace {

sigset_t signal_set(std::initializer_list<int> numbers) {
    sigset_t set;
    sigemptyset(&set);
    for (const int number : numbers) sigaddset(&set, number);
    return set;
}

sigset_t watched_signals() {
    return signal_set({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM});
}

/// All that exec needs, made beforehand, since the child of a vfork() must not allocate.
class Launch {
public:
    Launch(const RealSbatch& sbatch, const Words& arguments)
        : path_(sbatch.path), arguments_(pointers_to(arguments)), variables_(pointers_to(sbatch.environment)) {
        // sbatch names itself in its messages by this.
        arguments_.insert(arguments_.begin(), const_cast<char*>("sbatch"));
    }

    [[noreturn]] void exec() const {
        if (path_.empty()) {
            write_all(STDERR_FILENO, "sfit-sbatch: cannot find the real sbatch on PATH; set SFIT_SBATCH to its path\n");
            _exit(127);
        }
        execvpe(path_.c_str(), arguments_.data(), variables_.data());
        const char* cause = std::strerror(errno);
        for (const char* part : {"sfit-sbatch: cannot run ", path_.c_str(), ": ", cause, "\n"})
            write_all(STDERR_FILENO, part);
        _exit(126);
    }

private:
    std::string path_;
    std::vector<char*> arguments_;
    std::vector<char*> variables_;
};

struct Pipe {
    Descriptor reader;
    Descriptor writer;

    bool open() {
        std::array<int, 2> ends{};
        if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
        reader = Descriptor(ends[0]);
        writer = Descriptor(ends[1]);
        return fcntl(reader.get(), F_SETFL, O_NONBLOCK) == 0;
    }

    /// Whatever has arrived.
    std::string drain() {
        std::string bytes;
        std::array<char, 4096> buffer{};
        ssize_t count = -1;
        while (reader && (count = read(reader.get(), buffer.data(), buffer.size())) > 0)
            bytes.append(buffer.data(), static_cast<size_t>(count));
        if (count == 0) reader = Descriptor();
        return bytes;
    }
};

void release_errors(SbatchResult& result) { write_all(STDERR_FILENO, std::exchange(result.held_errors, {})); }

bool release_output(SbatchResult& result) { return write_all(STDOUT_FILENO, std::exchange(result.held_output, {})); }

SbatchResult relay(pid_t child, Pipe& output, Pipe& errors, int signals, bool hold_errors,
                   const std::function<void(const std::string&)>& on_id) {
    // sbatch exits right after a refusal, so text that it outlives this long is something else.
    constexpr int hold_milliseconds = 2000;
    SbatchResult result;
    std::string printed;
    for (bool ended = false; !ended;) {
        std::array<pollfd, 3> sources{
            {{output.reader.get(), POLLIN, 0}, {errors.reader.get(), POLLIN, 0}, {signals, POLLIN, 0}}};
        const bool holding = !result.held_errors.empty() || !result.held_output.empty();
        if (poll(sources.data(), sources.size(), holding ? hold_milliseconds : -1) == 0) {
            release_errors(result);
            release_output(result);
        }
        for (signalfd_siginfo signal{}; read(signals, &signal, sizeof signal) > 0;) {
            if (signal.ssi_signo == SIGCHLD) continue;
            result.interrupted = true;
            kill(child, static_cast<int>(signal.ssi_signo));
        }
        // The child's end, not the pipes', ends the relay: a site's wrapper may leave a process behind.
        ended = waitpid(child, &result.wait_status, WNOHANG) == child;

        const std::string new_output = output.drain();
        const std::string new_errors = errors.drain();
        result.errors += new_errors;
        result.held_errors += new_errors;
        if (!result.job_id && (result.job_id = submitted_id(printed += new_output))) on_id(*result.job_id);
        if (result.job_id) release_errors(result);
        result.held_output += new_output;
        // A site's wrapper may refuse on standard output. What ends in no line break is more likely a prompt.
        if (hold_errors && !result.job_id && printed.ends_with('\n')) continue;
        if (!release_output(result) && errno == EPIPE && !ended) kill(child, SIGPIPE);
    }
    return result;
}

/// From a row of the id, the submit time, the time limit, the memory and the name.
bool could_be_submission(std::string_view row, const SubmissionRecord& record, const StatePaths& paths) {
    const std::string_view id = take_until(row, '|');
    const Instant submitted(Seconds(parse_integer(take_until(row, '|')).value_or(0)));
    const auto time = parse_duration(take_until(row, '|'));
    const auto memory = parse_size(take_until(row, '|'), {1});
    if (!record.job.identity.name.starts_with(row) || submitted < record.job.submitted - clock_skew) return false;
    // Its namesakes in a loop were refused the same change, or are on record.
    if (!record.changed()) return submitted >= record.job.submitted && !read_followed(paths, id);
    return (record.changed(Resource::time) && time == record.granted.time) ||
           (record.changed(Resource::memory) && memory == record.memory_option(record.granted).size);
}

} // namespace

bool SbatchResult::succeeded() const { return WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 0; }

SbatchRunner::SbatchRunner() {
    sigprocmask(SIG_SETMASK, nullptr, &original_mask_);
    sigaction(SIGCHLD, nullptr, &original_child_action_);
    // Writing state past `ulimit -f` must fail, not kill.
    const sigset_t file_size = signal_set({SIGXFSZ});
    sigprocmask(SIG_BLOCK, &file_size, nullptr);
}

void SbatchRunner::restore_signals() {
    const sigset_t file_size = signal_set({SIGXFSZ});
    const timespec no_wait{};
    sigtimedwait(&file_size, nullptr, &no_wait);
    sigaction(SIGCHLD, &original_child_action_, nullptr);
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

void SbatchRunner::become(const RealSbatch& sbatch, const Words& arguments) {
    restore_signals();
    Launch(sbatch, arguments).exec();
}

std::optional<SbatchResult> SbatchRunner::run(const RealSbatch& sbatch, const Words& arguments, bool hold_errors,
                                              const std::function<void(const std::string&)>& on_id) {
    sigset_t watched = watched_signals();
    const Descriptor signals(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
    Pipe output;
    Pipe errors;
    if (!signals || !output.open() || (hold_errors && !errors.open())) return std::nullopt;
    sigaddset(&watched, SIGPIPE);
    sigprocmask(SIG_BLOCK, &watched, nullptr);
    static_cast<void>(signal(SIGCHLD, SIG_DFL));

    const Launch launch(sbatch, arguments);
    const pid_t child = vfork(); // fork() would copy the snapshot's pages
    if (child < 0) return std::nullopt;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // the one signal that cannot be passed on
        dup2(output.writer.get(), STDOUT_FILENO);
        if (hold_errors) dup2(errors.writer.get(), STDERR_FILENO);
        restore_signals();
        launch.exec();
    }
    output.writer = Descriptor();
    errors.writer = Descriptor();
    return relay(child, output, errors, signals.get(), hold_errors, on_id);
}

void SbatchRunner::finish(const SbatchResult& result) {
    write_all(STDERR_FILENO, result.held_errors);
    write_all(STDOUT_FILENO, result.held_output);
    restore_signals();
    if (WIFSIGNALED(result.wait_status)) {
        const int number = WTERMSIG(result.wait_status);
        prctl(PR_SET_DUMPABLE, 0);
        static_cast<void>(signal(number, SIG_DFL));
        static_cast<void>(raise(number));
        _exit(128 + number);
    }
    _exit(WEXITSTATUS(result.wait_status));
}

bool is_absent_from_queue(const SubmissionRecord& record, const StatePaths& paths) {
    const auto queue =
        try_slurm({"squeue", "--me", "--all", "--noheader", "--noconvert", "--states=all", "--format=%F|%V|%l|%m|%j"});
    if (!queue) return false;
    try {
        for (const std::string_view row : split(*queue, '\n'))
            if (could_be_submission(row, record, paths)) return false;
    } catch (const Error&) {
        return false;
    }
    return true;
}

} // namespace sfit
