/* The handshake with the appliance, and starting EAL as its secondary. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_service.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/client_state.h"

/* Not in an installed header, but exported. */
void rte_service_finalize(void);

static int connect_to_appliance(const struct idslb_attach_options* options, char* error, size_t error_size) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, IDSLB_RUNTIME_ROOT "/%s/" IDSLB_ATTACH_SOCKET,
             options->name);
    for (;;) {
        const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, (const struct sockaddr*)&address, sizeof address) == 0) return fd;
        const int cause = errno;
        if (fd >= 0) close(fd);
        if (!options->wait || (cause != ENOENT && cause != ECONNREFUSED)) {
            snprintf(error, error_size, "cannot reach the appliance \"%s\" at %s: %s", options->name,
                     address.sun_path, strerror(cause));
            return -1;
        }
        usleep(100 * 1000);
    }
}

static bool shake_hands(struct idslb_client* client, uint32_t instance, char* error, size_t error_size) {
    struct idslb_hello hello;
    memset(&hello, 0, sizeof hello);
    hello.preamble = idslb_own_preamble();
    hello.instance = instance;
    union {
        struct idslb_preamble preamble;
        struct idslb_refusal refusal;
        struct idslb_welcome welcome;
    } reply;
    ssize_t size = send(client->socket, &hello, sizeof hello, MSG_NOSIGNAL);
    if (size > 0) size = TEMP_FAILURE_RETRY(recv(client->socket, &reply, sizeof reply, 0));
    if (size < (ssize_t)sizeof reply.preamble) {
        snprintf(error, error_size, "the appliance stopped before it answered");
        return false;
    }
    if (!idslb_preambles_match(&reply.preamble, &hello.preamble, error, error_size)) return false;
    if (instance == IDSLB_NO_INSTANCE) return true;
    if (size != sizeof reply.welcome) {
        snprintf(error, error_size, "the appliance refused: %.*s", (int)sizeof reply.refusal.reason,
                 reply.refusal.reason);
        return false;
    }
    client->welcome = reply.welcome;
    return true;
}

void idslb_run_on(const struct idslb_cpu_set* cpus) {
    /* A cpuset may forbid these CPUs; running elsewhere is better than not running. */
    (void)sched_setaffinity(0, sizeof *cpus, (const cpu_set_t*)cpus);
}

/* A starting EAL deletes the unlocked files in its folder, and so those that another has just made.
 * Workers therefore take turns. Closing the result ends the turn. One that is frozen in its turn must
 * not keep the others out, so the wait is bounded. */
static int await_turn(const char* name) {
    enum { step_us = 5000, most_steps = 2000 };
    char path[sizeof(struct sockaddr_un)];
    snprintf(path, sizeof path, IDSLB_RUNTIME_ROOT "/%s/attach.lock", name);
    const int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int step = 0; lock >= 0 && step < most_steps && flock(lock, LOCK_EX | LOCK_NB) != 0; ++step)
        usleep(step_us);
    return lock;
}

static bool start_eal(struct idslb_client* client, const char* name, char* error, size_t error_size) {
    idslb_run_on(&client->welcome.other_cpus);
    cpu_set_t before;
    sched_getaffinity(0, sizeof before, &before);
    char lcore[32];
    snprintf(lcore, sizeof lcore, "%d@%d", RTE_MAX_LCORE - 1, sched_getcpu());
    char* arguments[] = {"idslb-worker",
                         "--proc-type=secondary",
                         "--file-prefix",
                         client->welcome.file_prefix,
                         "--single-file-segments",
                         "--no-pci",
                         "--no-telemetry",
                         "--log-level=error",
                         "--lcores",
                         lcore};

    unsetenv("RUNTIME_DIRECTORY"); /* under systemd, EAL would look for the primary there */
    const int turn = await_turn(name);
    const int result = rte_eal_init((int)(sizeof arguments / sizeof *arguments), arguments);
    if (turn >= 0) close(turn);
    /* EAL pins this thread, and later threads would inherit that. */
    sched_setaffinity(0, sizeof before, &before);
    if (result < 0) {
        snprintf(error, error_size, "cannot attach to the appliance's DPDK memory: %s",
                 rte_strerror(rte_errno));
        return false;
    }
    /* EAL took this from the shared heap. Give it back now: a killed process could not. */
    rte_service_finalize();
    const struct idslb_report attached = {.kind = IDSLB_ATTACHED};
    (void)send(client->socket, &attached, sizeof attached, MSG_NOSIGNAL);

    const struct idslb_preamble own = idslb_own_preamble();
    return idslb_preambles_match(&client->welcome.shared->preamble, &own, error, error_size);
}

static void* await_stop(void* argument) {
    struct idslb_client* client = argument;
    char byte = 0;
    while (TEMP_FAILURE_RETRY(recv(client->socket, &byte, 1, 0)) > 0) {
        atomic_fetch_or(&client->orders, 1U << (byte & 31));
    }
    atomic_store(&client->stop_requested, true);
    return NULL;
}

static bool watch_appliance(struct idslb_client* client, char* error, size_t error_size) {
    pthread_t watcher;
    const int result = pthread_create(&watcher, NULL, await_stop, client);
    if (result != 0) {
        snprintf(error, error_size, "cannot start a thread: %s", strerror(result));
        return false;
    }
    pthread_setname_np(watcher, "idslb-watch");
    pthread_detach(watcher);
    return true;
}

struct idslb_client* idslb_attach(const struct idslb_attach_options* options, char* error,
                                  size_t error_size) {
    static struct idslb_client client;
    client.socket = connect_to_appliance(options, error, error_size);
    if (client.socket < 0 || !shake_hands(&client, options->instance, error, error_size)) return NULL;

    /* The threads made here must leave signals to the host program. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* EAL handles it while it maps pages */
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const bool attached =
        start_eal(&client, options->name, error, error_size) && watch_appliance(&client, error, error_size);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return attached ? &client : NULL;
}

const struct idslb_welcome* idslb_appliance(const struct idslb_client* client) {
    return &client->welcome;
}

bool idslb_stop_requested(const struct idslb_client* client) {
    return atomic_load_explicit(&client->stop_requested, memory_order_relaxed);
}

bool idslb_take_order(struct idslb_client* client, enum idslb_order order) {
    const unsigned bit = 1U << order;
    return (atomic_load_explicit(&client->orders, memory_order_relaxed) & bit) != 0 &&
           (atomic_fetch_and(&client->orders, ~bit) & bit) != 0;
}

void idslb_report_text(struct idslb_client* client, enum idslb_report_kind kind, const char* text,
                       size_t size) {
    struct idslb_text_piece piece = {.kind = kind};
    for (size_t sent = 0; !piece.is_last;) {
        const size_t length = size - sent < sizeof piece.text ? size - sent : sizeof piece.text;
        memcpy(piece.text, text + sent, length);
        sent += length;
        piece.is_last = sent == size;
        const size_t message_size = offsetof(struct idslb_text_piece, text) + length;
        if (TEMP_FAILURE_RETRY(send(client->socket, &piece, message_size, MSG_NOSIGNAL)) < 0) return;
    }
}

bool idslb_could_attach(const char* name, char* error, size_t error_size) {
    struct idslb_client client = {
        .socket = connect_to_appliance(&(struct idslb_attach_options){.name = name}, error, error_size)};
    if (client.socket < 0) return false;
    const bool compatible = shake_hands(&client, IDSLB_NO_INSTANCE, error, error_size);
    close(client.socket);
    return compatible;
}
