/* SPDX-License-Identifier: GPL-2.0-only
 *
 * A worker thread's loop: descriptors in, through Suricata in place, verdicts out. */
#include "capture/plugin.h"
#include "internals/hooks.h"

#include "counters.h"
#include "suricata.h"
#include "tm-modules.h"
#include "tmqh-packetpool.h"
#include "util-checksum.h"
#include "util-device.h"
#include "util-time.h"

/* Small enough that one slow packet holds few others back. */
#define VERDICTS_AT_ONCE 16
#define PACKETS_AT_ONCE 4096
#define PACKETS_AHEAD 2
#define LEAVE_SECONDS 5

struct capture {
    ThreadVars* thread;
    TmSlot* pipeline;
    struct idslb_worker* worker;
    uint32_t number;
    uint16_t packets_counter;
    uint16_t drops_counter;
    uint64_t packets;
    uint64_t missed;
    uint64_t lost_at_ports;
    struct idslb_port_losses* port_losses;
    uint32_t link_count;
    uint8_t link;        /* of the latest packet */
    uint32_t unreported; /* packets of that link, which its device has yet to count */
    LiveDevice* links[IDSLB_MAX_LINKS];
    uint8_t checksums[IDSLB_MAX_PORTS]; /* each an idslb_checksums */
    uint16_t sampled[IDSLB_MAX_PORTS];  /* packets, while that is "auto" */
};

static TmEcode start_capture(ThreadVars* thread, const void* number, void** data) {
    idslb_pin(appliance, *(const uint32_t*)number); /* so that the later modules' memory is on its node */
    struct capture* capture = SCCalloc(1, sizeof *capture);
    if (capture == NULL) return TM_ECODE_FAILED;
    capture->thread = thread;
    capture->number = *(const uint32_t*)number;
    capture->packets_counter = StatsRegisterCounter("capture.kernel_packets", thread);
    capture->drops_counter = StatsRegisterCounter("capture.kernel_drops", thread);
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    for (uint32_t link = 0; link < welcome->link_count; ++link)
        capture->links[link] = LiveGetDevice(welcome->link_names[link]);
    memcpy(capture->checksums, welcome->shared->port_checksums, sizeof capture->checksums);
    capture->link_count = welcome->link_count;
    capture->port_losses = &welcome->shared->port_losses[welcome->seats[capture->number]];
    *data = capture;
    return TM_ECODE_OK;
}

/* By now every worker has finished its flows. */
static TmEcode stop_capture(ThreadVars* thread, void* data) {
    (void)thread;
    if (((const struct capture*)data)->number == 0) await_reload();
    stop_upkeep();
    SCFree(data);
    return TM_ECODE_OK;
}

static struct idslb_worker* report_ready(uint32_t number) {
    struct idslb_report report = {.thread = number, .tracks_vlans = g_vlan_mask != 0};
    count_rules(&report);
    report_timeouts(&report);
    return idslb_open(appliance, &report);
}

/* In a replay, flows time out only once every thread has a time, and some may never get a packet. */
static void start_replay_clock(SCTime_t time) {
    static bool started;
    if (!TimeModeIsLive() && !__atomic_exchange_n(&started, true, __ATOMIC_RELAXED))
        TmThreadsInitThreadsTimestamp(time);
}

/* For iface-stat and the summary at exit. All threads share these counters, so they are added in bulk. */
static void report_packets(struct capture* capture) {
    if (capture->unreported != 0) LiveDevicePktsAdd(capture->links[capture->link], capture->unreported);
    capture->unreported = 0;
}

/* As with AF_PACKET, each thread decides once, by the link's counts when it has had its sample. */
static void sample_checksums(struct capture* capture, uint8_t port) {
    if (++capture->sampled[port] < CHECKSUM_SAMPLE_COUNT) return;
    report_packets(capture);
    LiveDevice* link = capture->links[capture->link];
    const int are_offloaded = ChecksumAutoModeCheck(capture->sampled[port], LiveDevicePktsGet(link),
                                                    LiveDeviceInvalidChecksumsGet(link));
    capture->checksums[port] = are_offloaded != 0 ? IDSLB_IGNORE_CHECKSUMS : IDSLB_CHECK_CHECKSUMS;
}

/* A copy, with the frame's own addresses if it has none. Its depth keeps its flow apart from the same one
 * outside the tunnel, as in tunnels that Suricata reads. */
static bool copy_inner_packet(Packet* packet, const struct idslb_descriptor* descriptor) {
    const struct idslb_inner inner = idslb_inner_of(inspection.channel, descriptor);
    packet->recursion_level = (uint8_t)inner.depth;
    const uint8_t* data = descriptor->data + inner.offset;
    if (inner.type == IDSLB_INNER_ETHERNET) return PacketCopyData(packet, data, inner.length) == 0;
    EthernetHdr header;
    memcpy(&header, descriptor->data, sizeof header);
    header.eth_type = htons(inner.type);
    SET_PKT_LEN(packet, sizeof header + inner.length);
    return PacketCopyDataOffset(packet, 0, (const uint8_t*)&header, sizeof header) == 0 &&
           PacketCopyDataOffset(packet, sizeof header, data, inner.length) == 0;
}

static bool run_pipeline(struct capture* capture, const struct idslb_descriptor* descriptor, SCTime_t time) {
    Packet* packet = PacketGetFromQueueOrAlloc();
    if (packet == NULL) return false;
    PKT_SET_SRC(packet, PKT_SRC_WIRE);
    packet->ts = time;
    packet->datalink = LINKTYPE_ETHERNET;
    packet->livedev = capture->links[descriptor->link];
    packet->ReleasePacket = release_packet;
    if (capture->checksums[descriptor->port] == IDSLB_IGNORE_CHECKSUMS) packet->flags |= PKT_IGNORE_CHECKSUM;
    if ((descriptor->flags & IDSLB_UNWRAPPED) == 0) {
        PacketSetData(packet, descriptor->data, descriptor->length);
    } else if (!copy_inner_packet(packet, descriptor)) {
        PacketFreeOrRelease(packet);
        return false;
    }
    inspection.descriptor = descriptor;
    inspection.deepest = 0;
    inspection.shunted = inspection.claimed = NULL;
    inspection.is_counted = inspection.is_judged = false;
    const TmEcode result = TmThreadsSlotProcessPkt(capture->thread, capture->pipeline, packet);
    if (inspection.claimed != NULL) claim_totals();
    inspection.descriptor = NULL;
    return result == TM_ECODE_OK &&
           (inspection.shunted == NULL || finish_shunt(capture->thread, capture->pipeline->slot_next));
}

static bool inspect(struct capture* capture, const struct idslb_descriptor* descriptor) {
    const SCTime_t time = {.secs = descriptor->time_ns / 1000000000,
                           .usecs = descriptor->time_ns % 1000000000 / 1000};
    review_claims(descriptor->time_ns);
    if (descriptor->link != capture->link) report_packets(capture);
    capture->link = descriptor->link;
    ++capture->unreported;
    if (capture->checksums[descriptor->port] == IDSLB_AUTO_CHECKSUMS)
        sample_checksums(capture, descriptor->port);
    if (capture->packets++ == 0) start_replay_clock(time);
    return take_short_path(descriptor, time, capture->links[descriptor->link]) ||
           run_pipeline(capture, descriptor, time);
}

/* All of a packet is read, and it lies in another core's cache or in none. The second level of the cache can
 * wait for more lines at once than the first. */
static void prefetch_whole(const struct idslb_batch* batch, unsigned place) {
    if (place >= batch->count) return;
    const struct idslb_descriptor* descriptor = &batch->descriptors[place];
    for (uint32_t at = 64; at < MIN(descriptor->length, 1536); at += 64)
        __builtin_prefetch(descriptor->data + at, 0, 2);
}

/* On failure the packet gets no verdict: the appliance's failure policy is the one to decide. */
static bool answer_batch(struct capture* capture, const struct idslb_batch* batch) {
    struct idslb_verdict verdicts[VERDICTS_AT_ONCE];
    unsigned ready = 0;
    inspection.channel = batch->channel;
    look_ahead(batch);
    for (unsigned i = 0; i < PACKETS_AHEAD; ++i) prefetch_whole(batch, i);
    for (unsigned i = 0; i < batch->count; ++i) {
        const struct idslb_descriptor* descriptor = &batch->descriptors[i];
        prefetch_whole(batch, i + PACKETS_AHEAD);
        inspection.verdict = (struct idslb_verdict){.sequence = descriptor->sequence};
        if (descriptor->kind == IDSLB_PACKET && !inspect(capture, descriptor)) {
            idslb_answer(batch, verdicts, ready);
            return false;
        }
        if (descriptor->kind == IDSLB_FLOW_ENDED) take_final_totals(batch->channel, descriptor->flow);
        verdicts[ready++] = inspection.verdict;
        /* A drop is in the log by now, so a crash at the next packet must not undo it. */
        const bool drops = inspection.verdict.action == IDSLB_DROP;
        /* A listening sensor's reset races with the connection's next packet. */
        const bool rejects =
            (inspection.verdict.flags & (IDSLB_REJECT_SOURCE | IDSLB_REJECT_DESTINATION)) != 0;
        if (drops || rejects || ready == VERDICTS_AT_ONCE || i + 1 == batch->count) {
            idslb_answer(batch, verdicts, ready);
            ready = 0;
        }
    }
    return true;
}

static void report_drops(LiveDevice* link, uint64_t drops) {
    LiveDevicePktsAdd(link, drops);
    LiveDeviceDropAdd(link, drops);
}

static void take_port_losses(struct capture* capture) {
    for (uint32_t link = 0; link < capture->link_count; ++link) {
        uint64_t* waiting = &capture->port_losses->packets[link];
        if (__atomic_load_n(waiting, __ATOMIC_RELAXED) == 0) continue;
        const uint64_t lost = __atomic_exchange_n(waiting, 0, __ATOMIC_RELAXED);
        capture->lost_at_ports += lost;
        report_drops(capture->links[link], lost);
    }
}

/* As with AF_PACKET, kernel_packets includes the drops. */
static void update_counters(struct capture* capture) {
    take_port_losses(capture);
    const uint64_t missed = idslb_missed(capture->worker);
    const uint64_t drops = missed + capture->lost_at_ports;
    StatsSetUI64(capture->thread, capture->packets_counter, capture->packets + drops);
    StatsSetUI64(capture->thread, capture->drops_counter, drops);
    if (missed <= capture->missed) return;
    report_drops(capture->links[capture->link], missed - capture->missed);
    capture->missed = missed;
}

static bool poll_once(struct capture* capture) {
    struct idslb_batch batch;
    const bool is_idle = idslb_receive(capture->worker, &batch) == 0;
    if (is_idle || capture->unreported >= PACKETS_AT_ONCE) report_packets(capture);
    if (is_idle && TimeModeIsLive()) review_claims(nanoseconds_of(TimeGet()));
    if (is_idle) idslb_idle(capture->worker);
    if (!answer_batch(capture, &batch)) return false;
    /* Without this, idle or not, timed-out flows go unlogged and a rule reload never ends. */
    TmThreadsCaptureHandleTimeout(capture->thread, NULL);
    if (capture->number == 0) follow_reload_orders(capture->worker);
    if (idslb_take_order(appliance, IDSLB_REOPEN_LOGS)) kill(getpid(), SIGHUP);
    update_counters(capture);
    StatsSyncCountersIfSignalled(capture->thread);
    return true;
}

/* By a signal, which the main thread acts on once a rule reload has ended. After EngineStop(), a reload would
 * wait for the workers to end, and they for the main thread. */
static void ask_suricata_to_stop(void) {
    static bool has_asked;
    if (!__atomic_exchange_n(&has_asked, true, __ATOMIC_RELAXED)) kill(getpid(), SIGTERM);
}

static TmEcode run_capture(ThreadVars* thread, void* data, void* slot) {
    struct capture* capture = data;
    capture->pipeline = ((TmSlot*)slot)->slot_next;
    open_lane(thread, capture->number, capture->pipeline);
    open_reading(thread, capture->number, SC_ATOMIC_GET(capture->pipeline->slot_data));
    capture->worker = report_ready(capture->number);
    if (capture->worker == NULL) return TM_ECODE_FAILED;
    TmThreadsSetFlag(thread, THV_RUNNING);

    bool healthy = true;
    while (healthy && suricata_ctl_flags == 0) {
        if (idslb_stop_requested(appliance)) ask_suricata_to_stop();
        healthy = poll_once(capture);
    }
    /* Nothing reads the rings once this returns, though Suricata may take a while to exit. */
    idslb_leave(capture->worker);
    const time_t deadline = time(NULL) + LEAVE_SECONDS;
    while (healthy && !idslb_drained(capture->worker) && time(NULL) < deadline) healthy = poll_once(capture);
    report_packets(capture);
    update_counters(capture);
    StatsSyncCounters(thread);
    idslb_close(capture->worker);
    close_recogniser();
    close_claims();
    close_lane();
    return healthy ? TM_ECODE_OK : TM_ECODE_FAILED;
}

static TmEcode start_module(void) {
    add_totals_to_netflow();
    watch_outputs();
    watch_actions();
    watch_lane();
    return TM_ECODE_OK;
}

void register_capture_module(int slot) {
    tmm_modules[slot] = (TmModule){
        .name = "ReceiveIdslb",
        .Init = start_module,
        .ThreadInit = start_capture,
        .ThreadDeinit = stop_capture,
        .PktAcqLoop = run_capture,
        .flags = TM_FLAG_RECEIVE_TM,
    };
}
