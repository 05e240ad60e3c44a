/* SPDX-License-Identifier: GPL-2.0-only
 *
 * The fast lane: packets skip Suricata's detection and outputs where those would do nothing.
 * docs/fast-lane.md gives the argument. */
#ifndef IDSLB_LANE_H
#define IDSLB_LANE_H

#include "internals/internals.h"

#include "detect.h"
#include "flow-hash.h"
#include "stream-tcp.h"

/* Why a packet takes the normal path. */
struct hold {
    enum idslb_hold reason;
    uint32_t sid;
};

static inline struct hold held_for(enum idslb_hold reason) {
    return (struct hold){reason, 0};
}

/* Of a payload. */
struct size_range {
    uint16_t least, most;
};
#define ALL_SIZES ((struct size_range){0, UINT16_MAX})
#define NO_SIZES ((struct size_range){UINT16_MAX, 0})

static inline bool is_in_range(struct size_range range, uint16_t size) {
    return size >= range.least && size <= range.most;
}

/* What the lane keeps in a flow. It fits one slot of flow storage, so it needs no allocation. */
struct lane_flow {
    uint64_t analysis : 32; /* the one that the next three belong to */
    uint64_t to_server_set : 12;
    uint64_t to_client_set : 12;
    uint64_t reversed : 1;
    uint64_t settled : 2; /* a bit for each direction: see tls.c */
};

/* The start of the flow worker's thread data, which Suricata declares in flow-worker.c. */
struct flow_worker {
    DecodeThreadVars* decoder;
    StreamTcpThread* stream;
    DetectEngineThreadCtx* _Atomic detector;
    void* outputs;
    void* flow_outputs;
    uint16_t counters[4];
    PacketQueueNoLock pseudo_packets;
    FlowLookupStruct lookup;
};

/* facts.c */
bool is_lane_wanted(void);

/* bars.c: what keeps every packet of this process out. */
void survey_outputs(FILE* facts);     /* once, before the next two; it writes lines of IDSLB_LANE_FACTS */
bool outputs_need_every_packet(void); /* one such as pcap-log is on, so no packet may skip the outputs */
enum idslb_hold find_bar(const struct flow_worker* worker);
bool has_early_hook(const DetectEngineCtx* engine); /* a reload can change this */
bool has_known_layout(const struct flow_worker* worker);

TmEcode StreamTcp(ThreadVars* thread, Packet* packet, void* stream, PacketQueueNoLock* pseudo_packets);
/* pick_up.c: StreamTcp() for a connection whose start this process did not see. */
void update_picked_up_stream(ThreadVars* thread, struct flow_worker* worker, Packet* packet);

/* checksum.c. Notes a good TCP or UDP checksum in the packet, so that Suricata need not work it out. */
void precompute_checksum(Packet* packet);
bool has_good_checksum(const Packet* packet);
uint64_t add_up(const uint8_t* data, uint32_t size); /* a multiple of 65535 if the checksum is good */
bool was_verified_by_port(const struct idslb_descriptor* descriptor, const void* ip_header); /* of TCP */

/* flow_steps.c: the flow worker's own steps, before and after detection. */
#define APP_UPDATE_FLAGS \
    (FLOW_TS_APP_UPDATED | FLOW_TC_APP_UPDATED | FLOW_TS_APP_UPDATE_NEXT | FLOW_TC_APP_UPDATE_NEXT)
static inline uint32_t updated_flag(bool to_server) {
    return to_server ? FLOW_TS_APP_UPDATED : FLOW_TC_APP_UPDATED;
}
static inline uint32_t due_flag(bool to_server) {
    return to_server ? FLOW_TS_APP_UPDATE_NEXT : FLOW_TC_APP_UPDATE_NEXT;
}
/* Whether Suricata's own lookup would certainly go on with this flow, and not end it. */
bool is_current(const ThreadVars* thread, const Flow* flow, SCTime_t time);
Flow* find_and_lock_flow(const ThreadVars* thread, const Packet* packet);
void update_flow(ThreadVars* thread, struct flow_worker* worker, DetectEngineThreadCtx* detector,
                 Packet* packet);
void release_flow(Packet* packet);
uint32_t flags_after_updates(uint32_t flags_before, const Packet* packet); /* right for APP_UPDATE_FLAGS */
uint32_t flags_after_release(const Packet* packet);

/* keywords.c */
enum signature_class {
    NEVER_ON_LANE, /* needs a first packet, a SYN, FIN or RST, an event, or a frame */
    PURE,          /* can be tried on a packet without any effect */
    OPAQUE,        /* cannot */
    STEADY_TX,     /* gives the same result while its transaction and the flow's variables stay the same */
    UNSTEADY_TX,
};
enum signature_class classify(const Signature* signature);
bool waits_for_pattern(const Signature* signature);
bool tests_packet_of_transaction(const Signature* signature);
bool tests_checksum(const Signature* signature);
const struct DetectContentData_* fast_pattern_of(const Signature* signature); /* if it is on the payload */
/* Until the flow's protocol, state or variables change. The signature must be pure. */
bool cannot_match_on_short_path(const Signature* signature, DetectEngineThreadCtx* detector, Packet* packet);

/* signatures.c */
struct analysis;
struct analysis* analyse(struct analysis* earlier, const DetectEngineCtx* engine); /* NULL without memory */
void free_analysis(struct analysis* analysis);
bool needs_checksums(const struct analysis* analysis);
struct hold rule_out_signatures(struct analysis* analysis, ThreadVars* thread,
                                DetectEngineThreadCtx* detector, Packet* packet, struct lane_flow* state,
                                bool inspects_transaction);
bool header_fits(const Signature* signature, const Packet* packet);
bool is_for_protocol(const Signature* signature, AppProto protocol);
struct size_range sizes_for(const Signature* signature); /* as far as its dsize says */
/* The payloads that a signature without a pattern could still match, in the direction of this packet. */
struct size_range find_doubtful_sizes(struct analysis* analysis, DetectEngineThreadCtx* detector,
                                      Packet* packet, struct lane_flow* state);
/* Around one detection run: the signatures that it tried on a transaction. */
void clear_candidates(struct analysis* analysis, DetectEngineThreadCtx* detector);
struct hold find_unsteady_candidate(const struct analysis* analysis, const DetectEngineThreadCtx* detector);

/* tls.c */
struct tls_mark {
    bool is_set;
    bool from_server;
    uint64_t progress;
    uint64_t next_record;
    struct tls_summary {
        uint32_t flags, current_flags;
        uint16_t events, version;
        uint16_t client_state, server_state;
    } summary;
};
bool is_encrypted_tls(const Flow* flow);
struct tls_mark mark_tls(const Flow* flow, bool from_server);
bool parsed_only_application_data(const Flow* flow, const struct tls_mark* mark);
bool tls_awaits_inspection(const Packet* packet);

/* Private to one worker thread. */
struct lane {
    enum idslb_hold bar;
    bool verifies;
    struct idslb_lane_counters* counters;
    struct analysis* analysis;
    struct short_path* short_path;  /* NULL if it is off */
    struct packet_context* context; /* NULL between packets */
    uint64_t clock_second;
};

/* One packet in the flow worker's slot. */
struct packet_context {
    struct lane* lane;
    ThreadVars* thread;
    struct flow_worker* worker;
    DetectEngineThreadCtx* detector;
    Packet* packet;
    struct hold hold;
    uint32_t flags_before; /* of its flow */
    struct lane_flow state;
    struct tls_mark tls;
    bool may_settle;  /* nothing holds the packet but that its TLS transaction is not settled */
    bool is_deciding; /* from before detection until after the outputs */
    bool was_judged;  /* under verify */
    struct settling {
        uint32_t room;
        uint64_t variables;
        bool is_due;
    } settling;
};

static inline unsigned direction_bit(const Packet* packet) {
    return PKT_IS_TOSERVER(packet) ? 1 : 2;
}

/* lane.c */
struct lane_flow load_lane_flow(const Flow* flow);
void store_lane_flow(Flow* flow, struct lane_flow state);
bool calls_outputs(const Packet* packet); /* though it skips detection */
/* In a replay, flows time out by each thread's clock. A second is exact enough for that. */
void move_clock(struct lane* lane, const ThreadVars* thread, SCTime_t time);

/* admission.c. admit() returns the packet's flow, locked, if the lane is to update it. */
Flow* admit(struct packet_context* context);
bool has_flow_action(const Flow* flow);

/* guard.c. Detection runs between the two if the first has found a hold. */
void decide_on_detection(struct packet_context* context);
void conclude(struct packet_context* context);

/* digests.c */
struct observation {
    uint64_t flow, variables, session, transactions;
};
uint64_t digest_of_variables(const Flow* flow);
struct observation observe(const Flow* flow, const TcpSession* session, void* application);
const char* find_difference(const struct observation* expected, const struct observation* seen); /* or NULL */

/* verify.c */
void register_verify_hooks(void);
TmEcode verify_packet(struct packet_context* context, TmSlotFunc flow_worker);

/* short_path/. Those that are given a flow or a packet need the flow locked. */
void register_short_path(void);
struct short_path* open_short_path(struct lane* lane, ThreadVars* thread, struct flow_worker* worker,
                                   const DecodeThreadVars* decoder); /* NULL if it cannot run */
void close_short_path(struct short_path* path);
void open_short_path_for(struct packet_context* context);
void close_short_path_for(const Flow* flow);
Flow* take_predicted_flow(void); /* NULL unless the short path would have taken the packet in hand */
bool met_memcap_in_step(const Packet* packet); /* the short path would then have left it to the lane */
const char* find_difference_from_step(const Flow* flow);

/* counters.c */
void count_frame(struct idslb_lane_counters* counters, struct hold hold, uint32_t bytes);
void count_short_packet(struct idslb_lane_counters* counters);
void count_mismatch(struct idslb_lane_counters* counters);

#endif
