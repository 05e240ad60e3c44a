/* The smallest useful worker, for tests and benchmarks: it reads each packet's headers and passes
 * it. Options make it record what it sees, or misbehave.
 *
 *   plain-worker NAME [--log FILE] [--bypass] [--delay MICROSECONDS] [--nonsense-after PACKETS] [--scribble]
 *
 * One thread serves all of the instance's slots. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "idslb/client.h"

static struct {
    FILE* log; /* for each packet: thread, link, flags and length as uint32_t, then the frame */
    bool bypass;
    bool scribble;
    long delay;
    unsigned long nonsense_after;
} options;

static unsigned long packets;
static volatile uint64_t headers_read;

static void misbehave(unsigned thread, const struct idslb_descriptor* descriptor,
                      struct idslb_verdict* verdict) {
    if (options.delay != 0)
        nanosleep(&(struct timespec){options.delay / 1000000, options.delay % 1000000 * 1000}, NULL);
    if (options.log != NULL) {
        const uint32_t header[] = {thread, descriptor->link, descriptor->flags, descriptor->length};
        fwrite(header, sizeof header, 1, options.log);
        fwrite(descriptor->data, descriptor->length, 1, options.log);
    }
    if (options.scribble) memset(descriptor->data, 0xee, descriptor->length);
    if (++packets == options.nonsense_after) verdict->sequence += 1000;
}

static unsigned serve(unsigned thread, struct idslb_worker* worker) {
    struct idslb_batch batch;
    struct idslb_verdict verdicts[IDSLB_BATCH];
    if (idslb_receive(worker, &batch) == 0) return 0;
    const bool plain =
        options.log == NULL && options.delay == 0 && options.nonsense_after == 0 && !options.scribble;
    uint64_t sum = 0;
    for (unsigned i = 0; i < batch.count; ++i) {
        const struct idslb_descriptor* descriptor = &batch.descriptors[i];
        verdicts[i] = (struct idslb_verdict){.sequence = descriptor->sequence};
        if (descriptor->kind != IDSLB_PACKET) continue;
        if (descriptor->length >= 38)
            sum += (uint64_t)descriptor->data[12] + descriptor->data[23] + descriptor->data[37];
        if (options.bypass || (descriptor->flags & IDSLB_SHUNT) != 0) verdicts[i].flags = IDSLB_BYPASS_FLOW;
        if (!plain) misbehave(thread, descriptor, &verdicts[i]);
    }
    headers_read = sum;
    if (options.log != NULL) fflush(options.log);
    idslb_answer(&batch, verdicts, batch.count);
    return batch.count;
}

static bool read_options(int count, char** arguments) {
    static const struct option known[] = {{"log", required_argument, NULL, 'l'},
                                          {"bypass", no_argument, NULL, 'b'},
                                          {"scribble", no_argument, NULL, 's'},
                                          {"delay", required_argument, NULL, 'd'},
                                          {"nonsense-after", required_argument, NULL, 'n'},
                                          {0}};
    for (int option = 0; (option = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        if (option == '?') return false;
        if (option == 'l') options.log = fopen(optarg, "wb");
        if (option == 'l' && options.log == NULL) return false;
        if (option == 'b') options.bypass = true;
        if (option == 's') options.scribble = true;
        if (option == 'd') options.delay = strtol(optarg, NULL, 10);
        if (option == 'n') options.nonsense_after = strtoul(optarg, NULL, 10);
    }
    return optind + 1 == count;
}

int main(int count, char** arguments) {
    if (!read_options(count, arguments)) return 2;
    char error[512];
    const struct idslb_attach_options attach = {
        .name = arguments[optind], .instance = IDSLB_ANY_INSTANCE, .wait = true};
    struct idslb_client* client = idslb_attach(&attach, error, sizeof error);
    if (client == NULL) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    const unsigned threads = idslb_appliance(client)->thread_count;
    struct idslb_worker* workers[IDSLB_MAX_THREADS] = {0};
    for (unsigned thread = 0; thread < threads; ++thread) {
        workers[thread] = idslb_open(client, &(struct idslb_report){.thread = thread, .tracks_vlans = 1});
    }
    while (!idslb_stop_requested(client)) {
        unsigned served = 0;
        for (unsigned thread = 0; thread < threads; ++thread) served += serve(thread, workers[thread]);
        if (served == 0) idslb_idle(workers[0]);
    }
    return 0;
}
