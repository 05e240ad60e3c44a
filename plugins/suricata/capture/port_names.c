/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Adds in_port to eve. Suricata's in_iface is part of its flow key, so that has to name a whole link. */
#include "capture/plugin.h"

#include "flow-callbacks.h"
#include "flow-storage.h"
#include "output-eve.h"

static FlowStorageId first_port; /* holds its name */

static const char* port_in_hand(void) {
    if (inspection.descriptor == NULL) return NULL;
    return idslb_appliance(appliance)->shared->port_names[inspection.descriptor->port];
}

static void note_first_port(ThreadVars* thread, Flow* flow, const Packet* packet, void* unused) {
    (void)thread;
    (void)packet;
    (void)unused;
    FlowSetStorageById(flow, first_port, (void*)port_in_hand());
}

/* Records of a whole flow, and of its timeout, get the port of its first packet, as with in_iface. */
static void add_port(ThreadVars* thread, const Packet* packet, Flow* flow, SCJsonBuilder* event,
                     void* unused) {
    (void)thread;
    (void)unused;
    const bool is_off_the_wire = packet != NULL && !PKT_IS_PSEUDOPKT(packet);
    const char* name = is_off_the_wire ? port_in_hand()
                       : flow != NULL  ? FlowGetStorageById(flow, first_port)
                                       : NULL;
    if (name != NULL) SCJbSetString(event, "in_port", name);
}

static void keep_name(void* name) {
    (void)name;
}

void register_port_names(void) {
    if ((idslb_appliance(appliance)->flags & IDSLB_NAMES_PORTS) == 0) return;
    first_port = FlowStorageRegister("idslb-port", sizeof(void*), NULL, keep_name);
    if (first_port.id < 0 || !SCFlowRegisterInitCallback(note_first_port, NULL) ||
        !SCEveRegisterCallback(add_port, NULL))
        FatalError("cannot register the hooks for in_port");
}
