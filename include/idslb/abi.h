/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What the appliance and a worker process share: messages on the attach socket, and structures in
 * hugepage memory, which both map at the same address. A change that an older worker would misread
 * needs a new version. New flags, and new fields at the end of idslb_shared, do not. */
#ifndef IDSLB_ABI_H
#define IDSLB_ABI_H

#include <pthread.h>
#include <stdint.h>

#define IDSLB_MAGIC 0x424c534449ULL /* "IDSLB" */
#define IDSLB_ABI_VERSION 2U

#define IDSLB_RUNTIME_ROOT "/run/dpdk-ids-lb"
#define IDSLB_ATTACH_SOCKET "attach.sock" /* SOCK_SEQPACKET, in IDSLB_RUNTIME_ROOT/NAME/ */

#define IDSLB_MAX_THREADS 96
#define IDSLB_MAX_LINKS 32
#define IDSLB_MAX_PORTS 32
#define IDSLB_NAME_SIZE 32
#define IDSLB_PORT_NAME_SIZE 64
#define IDSLB_CPU_WORDS 16
#define IDSLB_ANY_INSTANCE UINT32_MAX
#define IDSLB_NO_INSTANCE (UINT32_MAX - 1) /* always refused: for comparing preambles */
#define IDSLB_NO_FLOW UINT32_MAX

struct rte_ring;
struct idslb_allowances;
struct idslb_answers;
struct idslb_load;

/* ---- Descriptors and verdicts ---- */

enum idslb_descriptor_kind {
    IDSLB_PACKET = 0,
    /* Notice: the counters of `flow` are final, and will be reused once this is answered. */
    IDSLB_FLOW_ENDED = 1,
};

enum idslb_descriptor_flag {
    /* The packet may have left already. Do not write to it; a drop has no effect. */
    IDSLB_FORWARDED = 1,
    /* The packet starts a flow. Forget a bypassed one with the same key; for a SYN, a dropped one too. */
    IDSLB_OPENS = 2,
    /* The flow is shunted after this packet. Treat it as bypassed, and answer IDSLB_BYPASS_FLOW. */
    IDSLB_SHUNT = 4,
    /* The sender is the one that index 1 of idslb_flow_counters counts. */
    IDSLB_FROM_END_1 = 8,
    /* The NIC or the kernel found a transport checksum good. In a tunnel, it may mean either one. */
    IDSLB_CHECKSUM_GOOD = 16,
    /* The worker has not seen this connection start. Pick it up in mid-stream, and drop it only for a
     * signature. With IDSLB_OPENS, forget all that is known of the flow first, a drop or a bypass too. */
    IDSLB_PICK_UP = 32,
    /* With IDSLB_PICK_UP: unless its data says otherwise, the client is the end that IDSLB_FROM_END_1 means.
     */
    IDSLB_CLIENT_IS_END_1 = 64,
    /* The frame is a tunnel's, and idslb_inner_of() finds the packet to inspect. A worker that knows the
     * tunnel, or does not look inside packets, may ignore this. */
    IDSLB_UNWRAPPED = 128,
};

#define IDSLB_INNER_ETHERNET 0x6558

struct idslb_inner {
    uint16_t offset; /* in the frame */
    uint16_t length;
    uint16_t type;  /* its ethertype, or IDSLB_INNER_ETHERNET if it is a whole frame */
    uint16_t depth; /* how many tunnels deep it is */
};

/* What idslb_receive() makes of an entry in the ring. Every descriptor gets exactly one verdict, in order. */
struct idslb_descriptor {
    uint8_t* data;    /* a whole, contiguous Ethernet frame; valid until it is answered */
    uint64_t time_ns; /* since 1970 */
    uint32_t length;
    uint32_t sequence;
    uint32_t flow; /* index in the channel's flow arrays; IDSLB_NO_FLOW if the flow will not be taken over */
    uint8_t kind;
    uint8_t flags;
    uint8_t link;
    uint8_t depth; /* how many tunnels deep `flow` is */
    uint8_t port;  /* where the packet came in: with IDSLB_NAMES_PORTS, an index in port_names */
};

enum idslb_action { IDSLB_PASS = 0, IDSLB_DROP = 1 };

enum idslb_verdict_flag {
    IDSLB_BYPASS_FLOW = 1,
    IDSLB_BLOCK_FLOW = 2,
    IDSLB_REJECT_SOURCE = 4,
    IDSLB_REJECT_DESTINATION = 8,
    IDSLB_OTHER_CAUSE = 16, /* the drop would stand even if the signature in `rule` were allowed */
    IDSLB_READING_FLAGS = 32 | 64 | 128, /* none, or idslb_reading_flags() */
};

enum idslb_drop_reason {
    IDSLB_REASON_NONE = 0,
    IDSLB_REASON_RULE,
    IDSLB_REASON_FLOW, /* the flow was dropped earlier */
    IDSLB_REASON_MIDSTREAM,
    IDSLB_REASON_INVALID,
    IDSLB_REASON_MEMCAP,
    IDSLB_REASON_OTHER,
    IDSLB_REASON_COUNT
};

/* Why a worker could not read a packet's payload as a part of its flow. */
enum idslb_unread {
    IDSLB_READ = 0,
    IDSLB_UNREAD_BAD_CHECKSUM,
    IDSLB_UNREAD_NO_SESSION,  /* it has seen only one direction of the connection, or not its start */
    IDSLB_UNREAD_PARSER_LOST, /* it picked the connection up, and no parser holds that */
    IDSLB_UNREAD_MEMCAP,
    IDSLB_UNREAD_COUNT
};

/* The verdict's flags that have its flow listed with this reason, until another verdict gives one. */
static inline uint8_t idslb_reading_flags(enum idslb_unread reason) {
    return (uint8_t)((reason + 1) * 32);
}

/* IDSLB_UNREAD_COUNT or more if the flags give no reason. */
static inline unsigned idslb_reading_in(uint8_t flags) {
    return flags / 32U - 1;
}

/* Written by a worker thread. */
struct idslb_verdict {
    uint32_t sequence; /* the descriptor's; anything else cuts the worker off */
    uint8_t action;
    uint8_t flags;
    uint16_t reason;
    uint32_t rule; /* the signature behind a drop; with a pass, one that was allowed; or 0 */
};

/* ---- Shared memory ---- */

/* Index 0 is for what the lesser (address, port) sent. */
struct idslb_flow_counters {
    uint64_t packets[2];
    uint64_t bytes[2];
    uint64_t last_time_ns; /* of the flow's latest packet, as in a descriptor */
};

/* The same as the flow's RX core writes it, in half a cache line. The bits of `bytes` from
 * IDSLB_BYTE_BITS on count how often `packets` has overflowed. */
#define IDSLB_BYTE_BITS 54
struct idslb_packed_counters {
    uint64_t bytes[2];
    uint32_t packets[2];
    uint64_t last_time_ns;
};

static inline struct idslb_flow_counters idslb_unpack_counters(const struct idslb_packed_counters* packed) {
    struct idslb_flow_counters counters = {{0, 0}, {0, 0}, packed->last_time_ns};
    for (unsigned end = 0; end < 2; ++end) {
        counters.packets[end] = packed->bytes[end] >> IDSLB_BYTE_BITS << 32 | packed->packets[end];
        counters.bytes[end] = packed->bytes[end] & ((1ULL << IDSLB_BYTE_BITS) - 1);
    }
    return counters;
}

/* A flow's counters hold the packets that its worker did not see, for as long as its claim is
 * idslb_claim() of the descriptor that was answered with IDSLB_BYPASS_FLOW or IDSLB_BLOCK_FLOW. */
static inline uint16_t idslb_claim(uint32_t sequence) {
    return (uint16_t)(sequence % UINT16_MAX + 1);
}

/* Joins one RX core to one worker thread. The appliance writes every field but `life`. The arrays have
 * `mask` + 1 places, as the ring has. */
struct __attribute__((aligned(64))) idslb_channel {
    struct rte_ring* descriptors;     /* one producer: the RX core */
    struct idslb_answers* answers;    /* written by the worker thread */
    struct idslb_verdict* verdicts;   /* likewise: those that say more than "pass", one after another */
    const uint64_t* times;            /* at sequence & mask, for descriptors with a new time */
    const struct idslb_inner* inners; /* in the same places, for descriptors with IDSLB_UNWRAPPED */
    uint32_t mask;
    uint32_t closed;              /* nonzero once no more descriptors will come */
    const uint8_t* flow_counters; /* an idslb_packed_counters every counter_stride bytes */
    const uint8_t* flow_claims;   /* a uint16_t every claim_stride bytes */
    uint32_t counter_stride;
    uint32_t claim_stride;
    uint64_t missed; /* packets that were meant for this worker and not sent to it */
    /* In a slot's first channel: a robust mutex that the worker thread holds. The kernel marks it
     * when the thread dies, long before a large process has closed its socket. */
    pthread_mutex_t life;
};

static inline struct idslb_inner idslb_inner_of(const struct idslb_channel* channel,
                                                const struct idslb_descriptor* descriptor) {
    return channel->inners[descriptor->sequence & channel->mask];
}

/* Why a packet went through the worker's whole pipeline. */
enum idslb_hold {
    IDSLB_HOLD_NONE = 0,
    IDSLB_HOLD_OUTPUT,   /* an output may depend on detection, or change a flow */
    IDSLB_HOLD_PLUGIN,   /* another plugin is loaded */
    IDSLB_HOLD_ENGINE,   /* the engine runs in a way that the lane does not know */
    IDSLB_HOLD_PROTOCOL, /* neither TCP nor UDP */
    IDSLB_HOLD_FLOW,     /* the flow starts or ends, or has new rules */
    IDSLB_HOLD_ACTION,   /* the flow is passed, dropped or bypassed whole */
    IDSLB_HOLD_PARSER,   /* the application layer is still being parsed */
    IDSLB_HOLD_EVENT,    /* the packet raised a decoder or stream event */
    IDSLB_HOLD_TAG,
    IDSLB_HOLD_SIGNATURE, /* it matches */
    IDSLB_HOLD_KEYWORD,   /* a signature has a keyword that the lane does not know */
    IDSLB_HOLD_HOOK,      /* a signature runs before the flow or the stream is updated */
    IDSLB_HOLD_COUNT
};

#define IDSLB_HELD_SIGNATURES 64

struct idslb_held_signature {
    uint32_t sid;
    uint32_t hold;
    uint64_t bytes;
};

/* One for each slot, and never reset: each worker thread that sits there adds to it. */
struct __attribute__((aligned(64))) idslb_lane_counters {
    uint64_t packets;
    uint64_t bytes;
    uint64_t short_packets; /* of those packets */
    uint64_t mismatches;
    uint64_t held_bytes[IDSLB_HOLD_COUNT];
    struct idslb_held_signature signatures[IDSLB_HELD_SIGNATURES]; /* those that hold the most */
};

enum idslb_memcap {
    IDSLB_MEMCAP_FLOW,
    IDSLB_MEMCAP_STREAM,
    IDSLB_MEMCAP_REASSEMBLY,
    IDSLB_MEMCAP_DEFRAG,
    IDSLB_MEMCAP_COUNT
};

struct idslb_payload_count {
    uint64_t packets;
    uint64_t bytes;
};

/* One for each slot, and never reset: each worker thread that sits there may add to it. The first two
 * are indexed by idslb_unread. */
struct __attribute__((aligned(64))) idslb_reading_counters {
    /* What health is judged by: what was read, and what was unread and shows that the worker is blind.
     * A stray segment does not show that. */
    struct idslb_payload_count judged[IDSLB_UNREAD_COUNT];
    struct idslb_payload_count unread[IDSLB_UNREAD_COUNT]; /* all of it */
    uint64_t memcap_drops[IDSLB_MEMCAP_COUNT];
};

/* One for each slot. The appliance adds each packet that a link's ports lost to one slot only, and the
 * worker thread there may take them for its own statistics. Both change a count atomically. */
struct __attribute__((aligned(64))) idslb_port_losses {
    uint64_t packets[IDSLB_MAX_LINKS];
};

/* Opens the shared memory and every handshake, and is laid out the same in every version. */
struct idslb_preamble {
    uint64_t magic;
    uint32_t version;
    uint16_t descriptor_size;
    uint16_t verdict_size;
    uint16_t channel_size;
    uint16_t welcome_size;
    char dpdk_version[44];
};

/* What a worker is to do with the checksums of a port's packets. */
enum idslb_checksums {
    IDSLB_CHECK_CHECKSUMS = 0,
    IDSLB_IGNORE_CHECKSUMS,
    IDSLB_AUTO_CHECKSUMS, /* ignore them from the moment that many prove to be bad */
};

/* Written by the appliance before any worker attaches. A slot is the place of one worker
 * thread; the fields call it a seat. */
struct idslb_shared {
    struct idslb_preamble preamble;
    uint32_t seat_count;
    uint32_t core_count;
    struct idslb_channel* channels;    /* seat_count rows of core_count */
    struct idslb_lane_counters* lanes; /* seat_count of them; NULL in the first release */
    char port_names[IDSLB_MAX_PORTS][IDSLB_PORT_NAME_SIZE]; /* with IDSLB_NAMES_PORTS */
    struct idslb_reading_counters* readings;                /* seat_count of them */
    struct idslb_port_losses* port_losses;                  /* likewise */
    struct idslb_load* loads;                               /* likewise; the client library fills them */
    const struct idslb_allowances* allowances; /* see allowances.h; the appliance changes them at any time */
    uint8_t port_checksums[IDSLB_MAX_PORTS];   /* an idslb_checksums for each */
};

/* ---- The attach socket ----
 *
 * The worker sends a hello, gets a welcome or a refusal, starts EAL, and then sends reports.
 * The appliance may then send orders.
 * When the appliance closes its side, the worker must finish and exit. When the worker's side
 * closes, the appliance takes back every packet in flight: only exit may close it. */

struct idslb_hello {
    struct idslb_preamble preamble;
    uint32_t instance; /* or IDSLB_ANY_INSTANCE */
};

/* Laid out the same in every version. */
struct idslb_refusal {
    struct idslb_preamble preamble;
    char reason[256];
};

enum idslb_mode { IDSLB_MODE_IDS = 0, IDSLB_MODE_INLINE_IDS = 1, IDSLB_MODE_IPS = 2 };

enum idslb_welcome_flag {
    IDSLB_REPLAY = 1,       /* times come from a capture file */
    IDSLB_OWN_CPUS = 2,     /* worker threads share their CPUs with nothing, and may busy-poll */
    IDSLB_SUPERVISED = 4,   /* a successor may run beside this process, with the same settings */
    IDSLB_CROWDED = 8,      /* the packet threads share their CPUs with worker threads */
    IDSLB_FAST_LANE = 16,   /* keep packets out of the pipeline where that changes nothing */
    IDSLB_VERIFY_LANE = 32, /* predict that, but inspect them anyway */
    IDSLB_SHARED_LOGS = 64, /* all processes write to the same logs */
    IDSLB_NAMES_PORTS = 128,
    IDSLB_IGNORE_VLANS = 256,    /* duplicates are removed, so a flow may show any of its VLANs */
    IDSLB_LANE_BY_DEFAULT = 512, /* the config has not asked for IDSLB_FAST_LANE, so any doubt turns it off */
};

struct idslb_cpu_set {
    uint64_t bits[IDSLB_CPU_WORDS];
};

struct idslb_welcome {
    struct idslb_preamble preamble;
    struct idslb_shared* shared;
    char file_prefix[64];
    uint32_t instance;
    uint32_t instance_count;
    uint32_t thread_count;
    uint32_t link_count;
    uint32_t mode;
    uint32_t flags;
    char link_names[IDSLB_MAX_LINKS][IDSLB_NAME_SIZE];
    uint16_t seats[IDSLB_MAX_THREADS];
    struct idslb_cpu_set thread_cpus[IDSLB_MAX_THREADS];
    struct idslb_cpu_set other_cpus; /* for the process's other threads */
};

enum idslb_report_kind {
    IDSLB_READY = 1,   /* this thread reads its rings from now on */
    IDSLB_LEAVING = 2, /* it will answer what it holds, and then stop */
    IDSLB_RELOADED = 3,
    IDSLB_NOT_RELOADED = 4, /* the old rules are still in force */
    IDSLB_ATTACHED = 5,     /* EAL has started, and this process holds none of its locks */
    /* The rest are texts. Each replaces the last of its kind. */
    IDSLB_FAILING_OUTPUTS = 16, /* a line for each, such as "cannot write FILE: CAUSE" */
    /* Lines of fields with tabs between them: "loaded" and a sid; "failed", FILE:LINE and the rule;
     * "unlisted" and how many more failed; "unread_files" and their number. A last line with "counts",
     * rules_loaded and rules_failed replaces those of the last report. */
    IDSLB_RULE_LIST = 17,
    /* Lines of two fields with a tab between them: "barring_output" and the name of one that keeps all
     * packets off the fast lane; "per_packet_output" and the name of one that the lane calls for each packet;
     * "unreviewed_release" and that of a Suricata which the worker was not compared with;
     * "unreviewed_features" and a list of those which that puts in doubt. */
    IDSLB_LANE_FACTS = 18,
};

/* One byte. */
enum idslb_order {
    IDSLB_RELOAD_RULES = 1, /* answered by one report, from any thread */
    IDSLB_REOPEN_LOGS = 2,  /* not answered */
};

/* The idle seconds after which the worker forgets a flow, and with it a drop or a bypass. The
 * appliance then does the same. With 0 it goes by its own timeouts. */
struct idslb_flow_timeouts {
    uint32_t tcp_half_open;
    uint32_t tcp_established;
    uint32_t tcp_closed;
    uint32_t udp_unanswered;
    uint32_t udp_answered;
    uint32_t udp_bypassed;
};

struct idslb_report {
    uint32_t kind;
    uint32_t thread;
    uint32_t tracks_vlans; /* whether VLAN ids are part of the worker's flow key */
    uint32_t rules_loaded;
    uint32_t rules_failed;
    struct idslb_flow_timeouts timeouts; /* with IDSLB_READY */
};

/* A text is sent in pieces, each a message that ends with its last byte of text. */
struct idslb_text_piece {
    uint32_t kind;
    uint32_t is_last;
    char text[4088];
};

#endif
