/* SPDX-License-Identifier: GPL-2.0-only */
#include "capture/plugin.h"
#include "internals/hooks.h"

#include "tm-modules.h"

static TmEcode start_decoder(ThreadVars* thread, const void* unused, void** data) {
    (void)unused;
    DecodeThreadVars* decoder = DecodeThreadVarsAlloc(thread);
    if (decoder == NULL) return TM_ECODE_FAILED;
    DecodeRegisterPerfCounters(decoder, thread);
    *data = decoder;
    return TM_ECODE_OK;
}

static TmEcode stop_decoder(ThreadVars* thread, void* decoder) {
    if (decoder != NULL) DecodeThreadVarsFree(thread, decoder);
    return TM_ECODE_OK;
}

/* Under AF_PACKET the kernel joins the fragments, so the port's setting holds for the whole datagram. */
static void ignore_joined_checksums(const ThreadVars* thread) {
    for (Packet* inner = thread->decode_pq.top; inner != NULL; inner = inner->next) {
        if (inner->pkt_src == PKT_SRC_DEFRAG) inner->flags |= PKT_IGNORE_CHECKSUM;
    }
}

static TmEcode decode(ThreadVars* thread, Packet* packet, void* decoder) {
    DecodeUpdatePacketCounters(thread, decoder, packet);
    DecodeEthernet(thread, decoder, packet, GET_PKT_DATA(packet), GET_PKT_LEN(packet));
    PacketDecodeFinalize(thread, decoder, packet);
    if ((packet->flags & PKT_IGNORE_CHECKSUM) != 0) ignore_joined_checksums(thread);
    if (inspection.descriptor != NULL &&
        (inspection.descriptor->flags & (IDSLB_OPENS | IDSLB_PICK_UP)) != 0) {
        forget_carried_conversation();
        end_earlier_flow(packet);
        for (Packet* inner = thread->decode_pq.top; inner != NULL; inner = inner->next)
            end_earlier_flow(inner);
    }
    if (inspection.descriptor != NULL && has_allowances()) {
        end_allowed_flow(packet);
        for (Packet* inner = thread->decode_pq.top; inner != NULL; inner = inner->next)
            end_allowed_flow(inner);
    }
    return TM_ECODE_OK;
}

void register_decode_module(int slot) {
    tmm_modules[slot] = (TmModule){
        .name = "DecodeIdslb",
        .ThreadInit = start_decoder,
        .ThreadDeinit = stop_decoder,
        .Func = decode,
        .flags = TM_FLAG_DECODE_TM,
    };
}
