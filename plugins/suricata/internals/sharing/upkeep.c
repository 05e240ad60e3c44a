/* SPDX-License-Identifier: GPL-2.0-only
 *
 * File work, which must not hold up a worker. */
#include "internals/logs/logs.h"
#include "internals/sharing/sharing.h"

#include "util-time.h"

#define ROUNDS_A_SECOND 20

static pthread_t upkeep;
static bool is_running;

static void* keep_up(void* unused) {
    for (unsigned round = 0; __atomic_load_n(&is_running, __ATOMIC_RELAXED); ++round) {
        maintain_logs();
        list_rules();
        sync_datasets();
        if (TimeModeIsLive()) compile_scanners();
        if (is_multi_process()) keep_file_ids_apart();
        if (round % ROUNDS_A_SECOND == 0) prune_pcap_ring();
        if (round % (ROUNDS_A_SECOND / 2) == 0) report_outputs();
        usleep(1000000 / ROUNDS_A_SECOND);
    }
    return unused;
}

void start_upkeep(void) {
    if (is_multi_process()) keep_file_ids_apart();
    start_datasets();
    list_rules();
    is_running = true;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (pthread_create(&upkeep, NULL, keep_up, NULL) != 0) FatalError("cannot start a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setname_np(upkeep, "idslb-upkeep");
}

void stop_upkeep(void) {
    if (!__atomic_exchange_n(&is_running, false, __ATOMIC_RELAXED)) return;
    pthread_join(upkeep, NULL);
    finish_datasets();
    prune_pcap_ring();
}
