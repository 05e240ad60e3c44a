#include "wire/late_unmapper.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/error.hpp"

// ThreadSanitizer would take a call of clone() for a fork, so this is glibc's other name for it.
extern "C" int idslb_clone(int (*run)(void*), void* stack, int flags, void* argument, ...) __asm__("__clone");

namespace idslb {
namespace {

constexpr size_t unmapper_stack_size = 1 << 16;

struct KeptDescriptors {
    int socket;
    int lock;
};

// It shares the thread-local data of the thread that made it, so it makes only bare system calls.
__attribute__((no_sanitize("address", "thread"))) int await_death_of_parent(void* argument) {
    const KeptDescriptors& kept = *static_cast<const KeptDescriptors*>(argument);
    syscall(SYS_prctl, PR_SET_NAME, "idslb-unmapper");
    syscall(SYS_dup3, kept.socket, STDIN_FILENO, 0);
    syscall(SYS_dup3, kept.lock, STDOUT_FILENO, 0);
    // With a copy of the socket to nftables, it would keep the tables that must end with the parent.
    if (syscall(SYS_close_range, STDERR_FILENO, ~0U, 0) != 0) return 1;
    char word = 0;
    syscall(SYS_write, STDIN_FILENO, &word, 1);
    syscall(SYS_read, STDIN_FILENO, &word, 1);
    return 0;
}

}  // namespace

LateUnmapper::LateUnmapper(int lock) : stack_(unmapper_stack_size) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("socketpair");
    socket_ = Fd(ends[0]);
    Fd theirs(ends[1]);
    KeptDescriptors kept{theirs.get(), lock};

    // A signal's handler would work on our memory.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_ = idslb_clone(await_death_of_parent, stack_.data() + stack_.size(), CLONE_VM, &kept);
    const int error = errno;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (pid_ < 0) throw std::runtime_error("clone: " + error_text(error));

    theirs = {};
    char word = 0;
    if (TEMP_FAILURE_RETRY(read(socket_.get(), &word, 1)) == 1) return;
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, __WCLONE));
    throw std::runtime_error("the process could not close its descriptors");
}

LateUnmapper::~LateUnmapper() {
    kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, __WCLONE));
}

}  // namespace idslb
