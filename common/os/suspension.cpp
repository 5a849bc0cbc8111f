#include "common/os/suspension.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace sfit {
namespace {

thread_local int suspension_delays = 0;

void mask_suspension(int how) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTSTP);
    pthread_sigmask(how, &signals, nullptr);
}

} // namespace

SuspensionDelay::SuspensionDelay() {
    if (suspension_delays++ == 0) mask_suspension(SIG_BLOCK);
}

SuspensionDelay::~SuspensionDelay() {
    if (--suspension_delays == 0) mask_suspension(SIG_UNBLOCK);
}

std::string run_in_own_session(const std::function<std::string()>& work) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe: {}", last_error());
    const Descriptor reader(ends[0]);
    Descriptor writer(ends[1]);
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
    const pid_t child = fork();
    if (child < 0) throw Error("cannot start a process: {}", last_error());
    if (child == 0) {
        setsid();
        try {
            _exit(write_all(writer.get(), work()) ? 0 : 1);
        } catch (const std::exception& error) {
            write_all(writer.get(), error.what());
            _exit(1);
        }
    }
    writer = Descriptor();
    std::string text = read_up_to(reader.get(), 1 << 16);
    int status = 0;
    if (waitpid(child, &status, 0) == child && status == 0) return text;
    throw Error("{}", text.empty() ? "the process that writes the history was killed" : text);
}

} // namespace sfit
