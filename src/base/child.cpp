#include "base/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <poll.h>
#include <array>
#include <csignal>

#include "base/fd.hpp"

namespace idslb {

std::optional<std::string> output_of(std::vector<std::string> words, Nanoseconds patience) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
    const Fd reading(ends[0]);
    Fd writing(ends[1]);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, writing.get(), STDOUT_FILENO);
    for (const int quiet : {STDIN_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_addopen(&files, quiet, "/dev/null", O_RDWR, 0);
    std::vector<char*> arguments(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
    pid_t pid = 0;
    const int error = posix_spawnp(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    writing = {};
    if (error != 0) return std::nullopt;

    std::string text;
    std::array<char, 4096> block{};
    const Nanoseconds deadline = monotonic_time() + patience;
    ssize_t size = 1;
    while (size != 0 && monotonic_time() < deadline) {
        pollfd ready{reading.get(), POLLIN, 0};
        size = poll(&ready, 1, 100) > 0 ? read(reading.get(), block.data(), block.size()) : -1;
        if (size > 0) text.append(block.data(), static_cast<size_t>(size));
    }
    if (size != 0) kill(pid, SIGKILL);
    int status = 1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status == 0 ? std::optional(text) : std::nullopt;
}

}  // namespace idslb
