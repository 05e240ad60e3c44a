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

/* flow_steps.c: the flow worker's own steps, before and after detection. */
Flow* find_and_lock_flow(const ThreadVars* thread, const Packet* packet);
void update_flow(ThreadVars* thread, struct flow_worker* worker, DetectEngineThreadCtx* detector,
                 Packet* packet);
void release_flow(Packet* packet);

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

/* signatures.c */
struct analysis;
struct analysis* analyse(struct analysis* earlier, const DetectEngineCtx* engine); /* NULL without memory */
void free_analysis(struct analysis* analysis);
bool needs_checksums(const struct analysis* analysis);
struct hold rule_out_signatures(struct analysis* analysis, ThreadVars* thread,
                                DetectEngineThreadCtx* detector, Packet* packet, struct lane_flow* state,
                                bool inspects_transaction);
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

/* verify.c */
struct prediction;
void register_verify_hook(void);
uint64_t digest_of_variables(const Flow* flow);
const struct prediction* predict(const Packet* packet, uint64_t raw_progress);
bool came_true(const struct prediction* prediction, const Packet* packet,
               const DetectEngineThreadCtx* detector);

/* counters.c */
void count_frame(struct idslb_lane_counters* counters, struct hold hold, uint32_t bytes);
void count_mismatch(struct idslb_lane_counters* counters);

#endif
